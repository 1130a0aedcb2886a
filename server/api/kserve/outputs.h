#ifndef OPSERVE_SERVER_API_KSERVE_OUTPUTS_H_
#define OPSERVE_SERVER_API_KSERVE_OUTPUTS_H_

#include <optional>
#include <vector>

#include "inference/infer.pb.h"
#include "server/memory/shared_memory.h"
#include "server/models/model_config.h"

namespace opserve::kserve {

// The outputs that a request asks for, and the form that it wants them in. It is local to one call.
class WantedOutputs {
 public:
  // `config` must outlive the result.
  static absl::StatusOr<WantedOutputs> Of(const inference::ModelInferRequest& request,
                                          const ModelConfig& config, const SharedMemory& memory);

  Strings Names() const;

  // Turns the outputs that Names lists into the `computed` of the methods below.
  NamedTensors AtGraphPositions(const NamedTensors& fetched) const;

  // Estimates the bytes that Encode adds to the response. `computed` holds all the graph's outputs.
  size_t CopiedBytes(const NamedTensors& computed) const;

  // Fails if the response would exceed `max_bytes`.
  absl::Status Encode(const NamedTensors& computed, size_t max_bytes,
                      inference::ModelInferResponse& response) const;

 private:
  struct Output {
    const TensorSpec* spec = nullptr;
    std::optional<SharedSlice> slice;
    uint64_t classes = 0;  // If not 0, return this many top classes instead of the tensor.
  };

  static absl::StatusOr<Output> OutputOf(
      const TensorSpec& spec,
      const inference::ModelInferRequest::InferRequestedOutputTensor& message,
      const SharedMemory& memory);
  bool CanBeTyped(const NamedTensors& computed) const;
  absl::Status EncodeRaw(const Output& output, const Tensor& tensor, size_t max_bytes,
                         inference::ModelInferResponse::InferOutputTensor& message,
                         std::string& raw) const;

  std::vector<Output> outputs_;
  bool batched_ = false;
  bool typed_ = false;
};

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_OUTPUTS_H_
