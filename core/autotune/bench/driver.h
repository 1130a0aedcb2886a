#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_DRIVER_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_DRIVER_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/cancellation.h"
#include "core/base/stopwatch.h"
#include "core/autotune/bench/comparison.h"
#include "core/autotune/bench/inputs.h"
#include "core/autotune/bench/repetition.h"
#include "core/kernel/platform.h"
#include "core/autotune/test_bench.h"

namespace opserve::bench {

struct Settings {
  bool check = true;
  bool time = false;
  Strings tactics;  // Parts of ids, or whole ones. Empty for all.
  Repetition repetition;
  double budget_seconds = 600;
};

enum class Verdict : uint8_t { kPassed, kFailed, kSkipped, kUnimplemented };

struct Timing {
  Samples samples;
  bool counts_flops;  // Or else bytes.
  double per_second;
  double peak_per_second;  // 0 if it is unknown.
};

// One tactic on one problem.
struct Case {
  std::string problem;
  std::string tactic;
  Verdict verdict = Verdict::kPassed;
  std::string reason;
  std::optional<Comparison> comparison;
  std::optional<Timing> timing;
};

// Where cases run, and who hears of them.
struct Venue {
  using Work = absl::FunctionRef<absl::Status(Site site, Site host)>;

  const Platform& platform;
  const DeviceInfo& device;
  std::vector<Backend> backends;
  const Cancellation& cancellation;
  // Does the work on one of the device's workers. Requests are served between two calls.
  std::function<absl::Status(Work)> borrow;
  std::function<void(const Case&)> report;
};

// Checks and times the tactics of any problem, in private buffers. The budget starts with it.
class Driver {
 public:
  Driver(Settings settings, Venue venue)
      : settings_(std::move(settings)), venue_(std::move(venue)) {}

  // Reports at least one case. An error, such as a cancellation, ends the whole run.
  absl::Status Run(const Problem& problem);

  bool out_of_time() const { return out_of_time_; }

 private:
  // What the cases of one problem share.
  struct Material {
    FilledProblem filled;
    std::vector<Tensor> expected;  // Empty if nothing is checked.
  };

  absl::Status RunWithoutTactics(const Problem& problem);
  absl::Status RunCandidates(const Problem& problem, const std::vector<Candidate>& candidates);
  absl::Status Prepare(const Problem& problem, bool check, Site host, Material& material);
  absl::StatusOr<double> MeasurePeak(const Problem& problem, Site site);
  absl::Status RunCase(const Material& material, const Candidate& candidate, Site site,
                       Case& result);
  // Sets the verdict for a status that is not OK.
  absl::Status Judge(const absl::Status& status, Verdict otherwise, Case& result);
  absl::Status CheckTimeFor(double seconds);
  double seconds_left() const { return settings_.budget_seconds - watch_.seconds(); }

  const Settings settings_;
  const Venue venue_;
  const Stopwatch watch_;
  bool out_of_time_ = false;
  std::map<std::pair<DType, bool>, double> peak_flops_;  // By dtype and TF32.
};

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_DRIVER_H_
