#ifndef OPSERVE_CORE_COMPILER_COMPILE_CONTEXT_H_
#define OPSERVE_CORE_COMPILER_COMPILE_CONTEXT_H_

#include "core/autotune/rules/algorithm_selector.h"
#include "core/autotune/tactic_runner.h"
#include "core/base/cancellation.h"
#include "core/kernel/platform.h"

namespace opserve {

class CandidateListCache;
class Rounding;
class TimingLookup;
class Verdicts;

// The device and options that a model is compiled and bound for, and the services that those stages
// use. It holds the streams of the thread that does the work, so only that thread may use it.
struct CompileContext {
  ExecutionSite SiteOf(bool on_host) const { return on_host ? host : site; }
  bool has_rules() const { return rules != nullptr && !rules->empty(); }

  const Platform& platform;
  // The device that the plan is for. `host` is the CPU, on which ops fall back.
  ExecutionSite site;
  ExecutionSite host;
  Backend backend;                  // kUndefined allows all of the device's backends.
  bool reference;                   // Uses only reference kernels, and fuses and tunes nothing.
  TimingLookup* timings = nullptr;  // Null if tuning is off.
  const Cancellation& cancellation;
  Precision precision = Precision::kFloat32;
  const Rounding* rounding = nullptr;  // Null for none.
  bool deterministic = false;
  const AlgorithmSelector* rules = nullptr;
  // If null, each problem's candidates are listed again.
  CandidateListCache* candidate_cache = nullptr;
  Verdicts* verdicts = nullptr;  // If null, every engine is trusted.
  // A request is waiting, and the plan can be improved later. So a library, which takes
  // milliseconds to prepare a kernel for a new shape, is asked only where one run repays that.
  bool hurried = false;
};

inline CompileContext WithoutTimings(CompileContext context) {
  context.timings = nullptr;
  return context;
}

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_COMPILE_CONTEXT_H_
