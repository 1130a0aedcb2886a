#ifndef OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_
#define OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/autotune/timing_lookup.h"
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
  bool fallback = false;              // The op is not on the device or backend that was asked for.
  std::optional<CacheLookup> lookup;  // Unset if the op does not count in the hit rate.
  // The text of another shape's entry, if the choice rests on one.
  std::string timed_on;
  bool estimated = true;      // Neither this problem nor a similar shape was measured.
  bool any_failed = false;    // Some tactic has failed verification.
  bool any_excluded = false;  // A rule excludes some tactic.
};

// A problem as it occurs in a model.
struct KernelQuery {
  explicit KernelQuery(Problem given, FreeSizes free = {}, bool reference_only = false)
      : problem(std::move(given)),
        text(ToString(problem)),
        free(std::move(free)),
        reference_only(reference_only) {}

  Problem problem;
  std::string text;
  FreeSizes free;
  bool reference_only;  // Its constants are such that fast kernels would give another result.
};

// Finds the kernels that the device, the backend and the rules allow. A tunable op's kernels are
// ranked by the times in its own cache entry, in one whose range covers it, or in the nearest.
// Without times, the op's preferred backend runs. It measures nothing. Returns FAILED_PRECONDITION
// if the rules exclude every kernel.
absl::StatusOr<KernelChoices> ChooseKernels(const KernelQuery& query,
                                            const CompileContext& context);

// What has to be measured for a problem whose lookup misses.
struct Contenders {
  std::vector<Candidate> candidates;  // Empty if the lookup no longer misses.
  bool on_host = true;
  CacheLookup lookup;
};

Contenders FindContenders(const KernelQuery& query, const CompileContext& context);

// An estimate of the memory that it takes to measure this many candidates.
size_t BytesToMeasure(const Problem& problem, size_t candidates);

// Whether a fused problem has a fast kernel on the device and backend that were asked for.
bool CanFuse(const Problem& problem, const CompileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_
