#ifndef OPSERVE_CORE_COMPILER_PLAN_TIMING_H_
#define OPSERVE_CORE_COMPILER_PLAN_TIMING_H_

#include <optional>
#include <span>
#include <vector>

#include "core/autotune/timing_executor.h"
#include "core/compiler/plan.h"

namespace opserve {

// Times single kernels and whole plans for the compiler, which has no threads or arenas to run them
// with. The runtime implements it. Only the thread that tunes may call it.
class PlanTimer : public TimingExecutor {
 public:
  // Returns the seconds that one run of `plan` takes, or nothing if other work disturbed every try.
  virtual absl::StatusOr<std::optional<double>> TimePlan(const Plan& plan,
                                                         std::span<const Tensor> feeds) = 0;
};

// Times plans of one graph in turns, on generated inputs. Each gets the same number of samples:
// none if the machine is too busy, and a single 0 if the graph rejects such inputs.
absl::StatusOr<std::vector<Floats>> TimeInTurns(const BoundGraph& graph,
                                                std::span<const Plan* const> plans,
                                                HostAllocator& allocator, PlanTimer& timer);

// Whether `samples` are slower than the `baseline` samples of the same turns by more than noise.
bool LosesTo(const Floats& samples, const Floats& baseline);

struct PlanCheck {
  double seconds;
  double untuned_seconds;
  bool loses;
};

// Times a tuned plan against the one that the same sizes get with tuning off. Returns nothing if
// the two are the same, or cannot be compared now.
absl::StatusOr<std::optional<PlanCheck>> CheckAgainstUntuned(const Plan& plan, const Sizes& sizes,
                                                             const CompileContext& context,
                                                             PlanTimer& timer);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_TIMING_H_
