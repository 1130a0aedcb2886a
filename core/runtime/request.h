#ifndef OPSERVE_CORE_RUNTIME_REQUEST_H_
#define OPSERVE_CORE_RUNTIME_REQUEST_H_

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "core/compiler/autotune.h"
#include "core/compiler/model.h"
#include "core/runtime/batching_options.h"

// The options and the result of a run.

namespace opserve {

struct RunOptions {
  std::string device;   // Empty for "auto".
  std::string backend;  // Empty for any.
  bool reference = false;
  bool profile = false;
  Precision precision = Precision::kFloat32;
  double max_error = 0;  // The error budget, or 0 for exact results.
  bool deterministic = false;
  // Plans as with tuning off, and leaves the autotune cache and its statistics as they are.
  bool untuned = false;
  // The model's last outputs, this many, are a sequence's next state. They may stay on the device,
  // and do not count toward the size of the response.
  size_t state_outputs = 0;
};

// When a request runs, and with which others. Nothing here changes its result.
struct Scheduling {
  static constexpr uint64_t kLastPriority = UINT64_MAX;

  // Among the requests for one model, a lower number goes first.
  uint64_t priority = kLastPriority;
  // A request that has not started by then is refused.
  std::chrono::steady_clock::time_point start_by = std::chrono::steady_clock::time_point::max();
  BatchingOptions batching;
  // The caller sends its next request as soon as it has this one's answer, as in decoding.
  bool recurs = false;
};

// Lets the caller cancel a run and watch its progress. Other threads may use `cancellation` and
// `progress` during the run.
struct RunControl {
  Cancellation cancellation;
  Progress progress;
  std::function<void()> poll = [] {};  // Called now and then on the thread of the run.
};

struct StepTiming {
  std::string label;
  std::string problem;
  std::string tactic;
  double seconds;
  RunnerUp runner_up;
};

// The requests that ran together. If a request was in several batches, this is the largest.
struct BatchRecord {
  int64_t requests = 1;
  int64_t rows = 1;
  bool is_first = true;  // True for exactly one request of each batch.
};

struct RunResult {
  NamedTensors outputs;
  std::string device;
  Lookups lookups;
  Strings tactics;
  Strings fallbacks;
  Strings slow_ops;
  std::vector<StepTiming> steps;  // With RunOptions::profile.
  std::string plan_fingerprint;
  bool tuned = false;        // Every tunable op ran a tactic that was measured for its problem.
  double saved_seconds = 0;  // Compared with the default tactics.
  // The measured times of its plans, with the default tactics and with their own. Under an error
  // budget they are those of the samples, with the exact plan and with the chosen one.
  double seconds_before = 0;
  double seconds_after = 0;
  bool approximate = false;  // An error budget has changed the arithmetic.
  int64_t rows = 1;          // The first size of the inputs, or 1 unless they all have the same.
  BatchRecord batch;
  bool replayed = false;       // Some kernels were launched from a recording.
  double queue_seconds = 0;    // Also the pauses in which other requests ran.
  double plan_seconds = 0;     // Tuning included.
  double compute_seconds = 0;  // Planning included.
};

struct TuneReport {
  RunResult run;     // Of the last sample.
  double error = 0;  // The largest among the samples' outputs.
  double seconds = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_REQUEST_H_
