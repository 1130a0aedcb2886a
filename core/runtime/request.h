#ifndef OPSERVE_CORE_RUNTIME_REQUEST_H_
#define OPSERVE_CORE_RUNTIME_REQUEST_H_

#include <functional>
#include <string>
#include <vector>

#include "core/compiler/autotune.h"
#include "core/compiler/model.h"

// The options and the result of a run.

namespace opserve {

struct RunOptions {
  std::string device;   // Empty for "auto".
  std::string backend;  // Empty for any.
  bool reference = false;
  bool profile = false;
  Precision precision = Precision::kFloat32;
  bool deterministic = false;
  // Plans as with tuning off, and leaves the autotune cache and its statistics as they are.
  bool untuned = false;
};

// Lets the caller cancel a run and watch its progress. Other threads may use `cancellation` and
// `progress` during the run.
struct RunControl {
  Cancellation cancellation;
  Progress progress;
  std::function<void()> poll = [] {};  // Called now and then on the waiting thread.
  bool admitted = false;               // The caller already holds a ticket from Engine::Admit.
};

struct StepTiming {
  std::string label;
  std::string problem;
  std::string tactic;
  double seconds;
  RunnerUp runner_up;
};

struct RunResult {
  NamedTensors outputs;
  std::string device;
  Lookups lookups;
  Strings tactics;
  Strings fallbacks;
  std::vector<StepTiming> steps;  // With RunOptions::profile.
  std::string plan_fingerprint;
  bool tuned = false;        // Every tunable op ran a tactic that was measured for its problem.
  double saved_seconds = 0;  // Compared with the default tactics.
  double queue_seconds = 0;
  double plan_seconds = 0;     // Tuning included.
  double compute_seconds = 0;  // Planning included.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_REQUEST_H_
