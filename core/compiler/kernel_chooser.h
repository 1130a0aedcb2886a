#ifndef OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_
#define OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/cancellation.h"
#include "core/kernel/platform.h"
#include "core/autotune/profiler.h"
#include "core/autotune/tuner.h"

namespace opserve {

class AlgorithmSelector;
class CandidateLists;
class Turns;

// Where and how a plan is to run, and the means to find out.
struct PlanContext {
  const Platform& platform;
  Site site;
  Site host;
  Backend backend;  // kUndefined for any of the device's.
  bool reference;   // Reference kernels alone, with nothing fused or tuned.
  Tuner* tuner;     // Null if tuning is off.
  const Cancellation& cancellation;
  Precision precision = Precision::kFloat32;
  bool deterministic = false;
  const AlgorithmSelector* rules = nullptr;
  CandidateLists* lists = nullptr;  // Null lists every problem's tactics anew.
  Turns* turns = nullptr;           // Set if the tuner may measure.
  bool* ruled = nullptr;            // Becomes true when a rule keeps some tactic out.
};

// The fastest of a problem's other tactics, in any layout.
struct RunnerUp {
  std::string tactic;  // Empty if no other was measured.
  double ratio = 0;    // Its time over that of the tactic that runs.
};

// The best tactic for each choice of layouts.
struct Choices {
  struct Option {
    Candidate candidate;
    double seconds;  // Measured, or else estimated.
    RunnerUp runner_up;
    double saved_seconds = 0;  // Against the default tactic of these layouts.
  };

  std::vector<Option> options;  // Never empty.
  bool on_host = true;
  bool fallback = false;           // Not on the device or backend that was asked for.
  std::optional<LookupOutcome> outcome;  // Set if the op counts as a lookup.
  LookupOutcome later = LookupOutcome::kHit;   // What it counts as after the plan's first run.
  bool estimated = true;           // No time was measured, on this problem or on one near it.
  bool any_failed = false;         // Some tactic has failed its check.
};

// Narrows an op's kernels by device, backend and rules. Tunable ones then compete by their times,
// or by those of the nearest tuned shape. Otherwise the op's preferred backend runs.
// FAILED_PRECONDITION if the rules leave none.
absl::StatusOr<Choices> ChooseKernels(const Problem& problem, const PlanContext& context);

// Whether the fused problem would still have a fast kernel where the request wants it.
bool CanFuse(const Problem& problem, const PlanContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_KERNEL_CHOOSER_H_
