#ifndef OPSERVE_CORE_COMPILER_AUTOTUNE_H_
#define OPSERVE_CORE_COMPILER_AUTOTUNE_H_

#include <atomic>
#include <memory>

#include "core/autotune/tuner.h"
#include "core/compiler/plan_timing.h"

namespace opserve {

// Counts the tunable ops of a plan that have been looked up or measured. Thread-safe.
struct Progress {
  std::atomic<int> done = 0;
  std::atomic<int> total = 0;
};

struct AutotuneContext {
  const CompileContext& binding;  // Its `timings` must be those of the tuner.
  Tuner& tuner;
  PlanTimer& timer;
  Progress& progress;
  // Also measures the problems that another shape's entry covers, which checks their tactics.
  bool exact = false;
  bool retime = false;  // Also measures those that the machine was too busy to time.
};

// Takes the measurements that binding the graph to these sizes would miss. It is a client of
// Select: it measures what that reports, and asks again, because new times can call for other
// reorders. It leaves out what the tuner cannot measure now.
absl::Status Autotune(const std::shared_ptr<const CompiledGraph>& compiled, const Sizes& sizes,
                      const AutotuneContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_AUTOTUNE_H_
