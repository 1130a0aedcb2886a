#ifndef OPSERVE_SERVER_MODELS_RUN_RECORD_H_
#define OPSERVE_SERVER_MODELS_RUN_RECORD_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace opserve {

// One finished request for a model or a graph, from any protocol.
struct RunRecord {
  std::string_view model;  // "NAME" or "NAME/VERSION"; empty for a handle or a one-shot graph.
  absl::StatusCode code = absl::StatusCode::kOk;
  double total_seconds = 0;
  // The rest is set if the code is OK.
  double queue_seconds = 0;  // The wait for a batch included.
  double compute_seconds = 0;
  int64_t rows = 1;          // This request's; 1 if the model has no batch axis.
  int64_t batch_rows = 1;    // Those of all requests that ran together.
  bool counts_batch = true;  // True for one request of each batch.
};

// Receives a record of each finished run. Implementations must be thread-safe.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  virtual void Observe(const RunRecord& record) = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_RUN_RECORD_H_
