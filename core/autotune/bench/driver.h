#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_DRIVER_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_DRIVER_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/autotune/bench/repetition.h"
#include "core/autotune/comparison.h"
#include "core/autotune/tactic_runner.h"
#include "core/base/cancellation.h"
#include "core/base/stopwatch.h"
#include "core/kernel/platform.h"

namespace opserve::bench {

// What a run of `opserve bench` is asked to do.
struct Settings {
  bool check = true;
  bool time = false;
  Strings tactics;  // Whole tactic ids or substrings of them. Empty selects every tactic.
  Repetition repetition;
  double budget_seconds = 600;
};

enum class Verdict : uint8_t { kPassed, kFailed, kSkipped, kUnimplemented };

struct Timing {
  Samples samples;
  bool counts_flops;  // Whether the rates below are in operations, and not in bytes.
  double per_second;
  double peak_per_second;  // 0 if it is unknown.
};

// The result of one tactic on one problem.
struct Case {
  std::string problem;
  std::string tactic;
  Verdict verdict = Verdict::kPassed;
  std::string reason;
  std::optional<Comparison> comparison;
  std::optional<Timing> timing;
};

// What the server supplies: where cases run, and where their results go.
struct Environment {
  using Work = absl::FunctionRef<absl::Status(ExecutionSite site, ExecutionSite host)>;

  const Platform& platform;
  const DeviceInfo& device;
  std::vector<Backend> backends;
  const Cancellation& cancellation;
  // Runs the work on one of the device's workers, which serve requests between two calls.
  std::function<absl::Status(Work)> run_on_worker;
  std::function<void(const Case&)> report;
};

// Checks and times the tactics of any problem, in buffers of its own. The time budget starts when
// it is constructed. One thread at a time may call it.
class Driver {
 public:
  Driver(Settings settings, Environment environment)
      : settings_(std::move(settings)), environment_(std::move(environment)) {}

  // Reports at least one case. An error, such as a cancellation, ends the whole run.
  absl::Status Run(const Problem& problem);

  bool out_of_time() const { return out_of_time_; }

 private:
  // What the cases of one problem share.
  struct ProblemData {
    TestInputs test;
    std::vector<Tensor> expected;  // Empty if nothing is checked.
  };

  absl::Status RunWithoutTactics(const Problem& problem);
  absl::Status RunCandidates(const Problem& problem, const std::vector<Candidate>& candidates);
  absl::Status Prepare(const Problem& problem, bool check, ExecutionSite host, ProblemData& data);
  absl::StatusOr<double> MeasurePeak(const Problem& problem, ExecutionSite site);
  absl::Status RunCase(const ProblemData& data, const Candidate& candidate, ExecutionSite site,
                       Case& result);
  // Sets the verdict for a status that is not OK.
  absl::Status SetVerdict(const absl::Status& status, Verdict otherwise, Case& result);
  absl::Status CheckTimeFor(double seconds);
  double seconds_left() const { return settings_.budget_seconds - watch_.seconds(); }

  const Settings settings_;
  const Environment environment_;
  const Stopwatch watch_;
  bool out_of_time_ = false;
  std::map<std::pair<DType, bool>, double> peak_flops_;  // By dtype and TF32.
};

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_DRIVER_H_
