#ifndef OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_
#define OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_

#include <optional>
#include <string>
#include <vector>

#include "core/compiler/compile_context.h"

namespace opserve {

// The fastest tactic of a problem apart from the chosen one, in any layout.
struct RunnerUp {
  std::string tactic;  // Empty if no other was measured.
  double ratio = 0;    // Its time divided by that of the chosen tactic.
};

// The best tactic for one combination of input and output layouts.
struct KernelOption {
  Candidate candidate;
  double seconds;  // Measured, or else estimated.
  RunnerUp runner_up;
  double saved_seconds = 0;  // Compared with the default tactic for the same layouts.
};

// The ways to run a problem. The choice of layouts for the whole graph later picks one option.
struct KernelChoices {
  std::vector<KernelOption> options;  // Never empty in a result of ChooseKernels.
  bool on_host = true;
  bool fallback = false;  // The op is not on the device or backend that was asked for.
  // How the op counts in the hit rate on the plan's first run. Unset if it does not count.
  std::optional<LookupOutcome> first_lookup;
  LookupOutcome later_lookup = LookupOutcome::kHit;  // How it counts on later runs.
  bool estimated = true;    // Neither this problem nor a similar shape was measured.
  bool any_failed = false;  // Some tactic has failed verification.
};

// Finds the kernels that the device, the backend and the rules allow. A tunable op's kernels are
// ranked by their measured times, or by those of the nearest tuned shape. Without times, the op's
// preferred backend runs. Returns FAILED_PRECONDITION if the rules exclude every kernel.
absl::StatusOr<KernelChoices> ChooseKernels(const Problem& problem, const CompileContext& context);

// Whether a fused problem has a fast kernel on the device and backend that were asked for.
bool CanFuse(const Problem& problem, const CompileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_
