#ifndef OPSERVE_CORE_RUNTIME_BATCH_RUNNER_H_
#define OPSERVE_CORE_RUNTIME_BATCH_RUNNER_H_

#include <optional>
#include <span>
#include <vector>

#include "core/runtime/request.h"
#include "core/runtime/row_joiner.h"
#include "core/runtime/worker_lease.h"

namespace opserve {

// One request's part in a batch. It belongs to the batch's thread until that dismisses the request.
struct BatchMember {
  const Plan& plan;
  const JoinableSteps& joinable;
  PlanInputs inputs;
  int64_t rows;  // For BatchRecord.

  // Unset if the request must run again alone, because the batch failed through no known fault of
  // its own.
  std::optional<absl::StatusOr<std::vector<Tensor>>> outputs;
  BatchRecord record;
  double seconds = 0;           // For which the batch was computed.
  double planning_seconds = 0;  // The part of that in which it chose and prepared kernels.
};

// Runs the plans of `leader` and of the lease's followers on the lease's worker, and ends the
// batch.
//
// Each request runs its own steps on its own values, up to its next joinable step. The requests
// that have reached the same one go through its weights in one pass.
// So no request ever sees another's values, and the plans need not be alike.
void RunBatch(WorkerLease& lease, BatchMember& leader, const Cancellation& cancellation,
              JoinedTacticChooser choose);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_BATCH_RUNNER_H_
