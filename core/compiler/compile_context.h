#ifndef OPSERVE_CORE_COMPILER_COMPILE_CONTEXT_H_
#define OPSERVE_CORE_COMPILER_COMPILE_CONTEXT_H_

#include <span>

#include "core/autotune/profiler.h"
#include "core/autotune/rules/algorithm_selector.h"
#include "core/autotune/tuner.h"
#include "core/base/cancellation.h"
#include "core/kernel/platform.h"

namespace opserve {

class CandidateListCache;
struct Plan;

// Times single kernels and whole plans for the compiler, which has no threads or arenas to run them
// with. The runtime implements it. Only the thread that compiles may call it.
class PlanTimer : public TimingExecutor {
 public:
  // Returns the seconds that one run of `plan` takes. A run that other work disturbs is repeated.
  virtual absl::StatusOr<double> TimePlan(const Plan& plan, std::span<const Tensor> feeds) = 0;
};

// The device and options that a plan is compiled for, and the services that the compiler uses. It
// holds the streams of the thread that compiles, so only that thread may use it.
struct CompileContext {
  ExecutionSite SiteOf(bool on_host) const { return on_host ? host : site; }
  bool has_rules() const { return rules != nullptr && !rules->empty(); }

  const Platform& platform;
  // The device that the plan is for. `host` is the CPU, on which ops fall back.
  ExecutionSite site;
  ExecutionSite host;
  Backend backend;         // kUndefined allows all of the device's backends.
  bool reference;          // Uses only reference kernels, and fuses and tunes nothing.
  Tuner* tuner = nullptr;  // Null if tuning is off.
  const Cancellation& cancellation;
  Precision precision = Precision::kFloat32;
  bool deterministic = false;
  const AlgorithmSelector* rules = nullptr;
  // If null, each problem's candidates are listed again.
  CandidateListCache* candidate_cache = nullptr;
  PlanTimer* timer = nullptr;        // Must be set if the tuner may measure.
  bool* excluded_by_rule = nullptr;  // Set to true when a rule excludes a tactic.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_COMPILE_CONTEXT_H_
