#ifndef OPSERVE_SERVER_SCHEDULING_SCHEDULER_H_
#define OPSERVE_SERVER_SCHEDULING_SCHEDULER_H_

#include <cstdint>
#include <memory>

#include "core/runtime/engine.h"
#include "server/scheduling/batching_options.h"

namespace opserve {

struct ScheduledResult {
  RunResult result;          // Its outputs may be slices of a batch's outputs, and so not aligned.
  int64_t rows = 1;          // The request's rows, or 1 if it cannot be batched.
  int64_t batch_rows = 0;    // The rows of all requests that ran together; 0 if batching is off.
  bool counts_batch = true;  // True for exactly one request of each batch.
};

// Decides when a request goes to the engine, and with which other requests. The rest of the server
// sees only this interface, so a new policy is a subclass and a case in MakeScheduler. Thread-safe.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // Blocks until the request has run, has failed or is cancelled.
  virtual absl::StatusOr<ScheduledResult> Run(const Model& model, const NamedTensors& feeds,
                                              const RunOptions& options, RunControl& control) = 0;
};

// The scheduler for a loaded model. If `batching` is on, it may be used for only one model.
std::shared_ptr<Scheduler> MakeScheduler(Engine& engine, HostAllocator& allocator,
                                         const BatchingOptions& batching);

// The scheduler for graphs that arrive with their request. It neither batches them nor records
// their shapes for a warm start.
std::shared_ptr<Scheduler> MakeOneShotScheduler(Engine& engine);

}  // namespace opserve

#endif  // OPSERVE_SERVER_SCHEDULING_SCHEDULER_H_
