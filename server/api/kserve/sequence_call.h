#ifndef OPSERVE_SERVER_API_KSERVE_SEQUENCE_CALL_H_
#define OPSERVE_SERVER_API_KSERVE_SEQUENCE_CALL_H_

#include <memory>
#include <string>

#include "inference/infer.pb.h"
#include "server/api/server_parts.h"
#include "server/models/config/sequence_config.h"
#include "server/models/sequence.h"

namespace opserve {
class Call;
}  // namespace opserve

namespace opserve::kserve {

// Tells the sequences of one caller apart. It is empty if the request has no `sequence_id`.
std::string SequenceNameOf(const inference::ModelInferRequest& request);

// One request's part in a sequence, by Triton's rules. It is local to one call.
class SequenceCall {
 public:
  SequenceCall(const ServerParts& parts, const inference::ModelInferRequest& request,
               const Call& call);

  // The model of the sequence that the request continues, or else the one that it names.
  absl::StatusOr<LoadedModel> FindTarget();

  // Runs the step, and opens or closes the sequence if the request says so. `target` is from
  // FindTarget, and has `sequence_batching`.
  absl::Status Step(const LoadedModel& target, Sequence::Request step, RunControl& control);

 private:
  absl::StatusOr<SequenceConfig::Position> ReadPosition() const;
  absl::StatusOr<std::shared_ptr<Sequence>> Begin(const LoadedModel& target) const;

  const ServerParts& parts_;
  const inference::ModelInferRequest& request_;
  std::string key_;
  std::shared_ptr<Sequence> open_;
};

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_SEQUENCE_CALL_H_
