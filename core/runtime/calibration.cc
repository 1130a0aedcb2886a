#include "core/runtime/calibration.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "core/autotune/error_search.h"
#include "core/autotune/selector.h"

namespace opserve {
namespace {

// The samples may use this share of the budget. The rest is for inputs unlike them.
constexpr double kMargin = 1.0 / 3;
constexpr double kMinSpeedup = 1.02;
constexpr int kProfiledRuns = 3;
constexpr size_t kMinTimedRuns = 7;
constexpr size_t kMaxTimedRuns = 41;
constexpr double kTimedSeconds = 1;
constexpr size_t kMaxOps = 2000;  // Two choices must fit into one cache entry.

double SecondsOf(const RunResult& result) { return result.compute_seconds - result.plan_seconds; }

double Median(Floats samples) {
  Measurement summary;
  Summarize(std::move(samples), summary);
  return summary.seconds;
}

bool HasSignal(const Tensor& tensor) {
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    if (const double x = tensor.FloatAt(i); x != 0 && std::isfinite(x)) return true;
  }
  return false;
}

class Calibrator {
 public:
  Calibrator(std::span<const NamedTensors> samples, double max_error,
             const CalibrationContext& context)
      : samples_(samples), allowance_(kMargin * max_error), context_(context) {}

  absl::StatusOr<BudgetChoice> Run() {
    ABSL_RETURN_IF_ERROR(RunExactly());
    BudgetChoice best;
    ABSL_RETURN_IF_ERROR(Time(best));
    best.seconds = best.exact_seconds;
    std::vector<BudgetChoice> candidates;
    if (context_.device.reduces_precision) {
      for (const Precision precision :
           {Precision::kTf32, Precision::kFloat16, Precision::kBFloat16}) {
        candidates.push_back({.precision = precision});
      }
    }
    const auto all = std::make_shared<Rounding>();
    // Its plans keep the rounded weights packed for all the trials.
    const absl::Cleanup drop = [&] { context_.drop_plans(*all); };
    if (context_.device.is_host()) {
      ABSL_ASSIGN_OR_RETURN(candidates.emplace_back().ops, ChooseOps(all));
    }
    double speedup = kMinSpeedup;
    for (BudgetChoice& choice : candidates) {
      if (choice.is_exact()) continue;
      if (!choice.ops.empty()) choice.rounding = std::make_shared<Rounding>(choice.ops);
      ABSL_ASSIGN_OR_RETURN(choice.error,
                            ErrorWith(choice.precision, choice.rounding, /*tune=*/true));
      if (choice.error <= allowance_) {
        ABSL_RETURN_IF_ERROR(Time(choice));
      }
      if (choice.exact_seconds > speedup * choice.seconds) {
        speedup = choice.exact_seconds / choice.seconds;
        best = choice;
      } else if (choice.rounding != nullptr) {
        context_.drop_plans(*choice.rounding);
      }
    }
    return best;
  }

 private:
  absl::Status RunExactly() {
    for (const NamedTensors& feeds : samples_) {
      ABSL_ASSIGN_OR_RETURN(RunResult result,
                            context_.run({feeds, Precision::kFloat32, nullptr, /*tune=*/true}));
      exact_.push_back(std::move(result.outputs));
    }
    bool has_floats = false;
    for (size_t i = 0; i < exact_.front().size(); ++i) {
      const auto& [name, tensor] = exact_.front()[i];
      if (!IsFloat(tensor.type().dtype)) continue;
      has_floats = true;
      if (std::ranges::none_of(exact_,
                               [i](const auto& outputs) { return HasSignal(outputs[i].second); })) {
        return InvalidArgument(
            "max_error cannot be judged: output ", Quote(name),
            " is empty, zero or not finite for every sample; give samples of real inputs");
      }
    }
    if (!has_floats)
      return InvalidArgument("max_error cannot be judged: the model has no float output");
    ABSL_ASSIGN_OR_RETURN(const double noise,
                          ErrorWith(Precision::kFloat32, nullptr, /*tune=*/false));
    // Rounding in float32 may differ from run to run, but by far less than this.
    if (noise <= std::max(allowance_, 1e-4)) return absl::OkStatus();
    return InvalidArgument("max_error cannot be judged: two exact runs of one sample differ by ",
                           noise, ", so the model is random");
  }

  absl::StatusOr<double> ErrorWith(Precision precision,
                                   const std::shared_ptr<const Rounding>& rounding,
                                   bool tune) const {
    double error = 0;
    for (size_t i = 0; i < samples_.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(const RunResult result,
                            context_.run({samples_[i], precision, rounding, tune}));
      error = std::max(error, ErrorOf(result.outputs, exact_[i]));
    }
    return error;
  }

  // What rounding saves in each op that can be rounded, in the order in which they run.
  absl::StatusOr<std::vector<std::pair<OpId, double>>> MeasureGains(
      const std::shared_ptr<const Rounding>& all) const {
    std::map<std::string, std::pair<Floats, Floats>> by_problem;
    std::vector<std::pair<OpId, std::string>> steps;
    for (int run = 0; run < kProfiledRuns * std::ssize(samples_); ++run) {
      const NamedTensors& feeds = samples_[run % samples_.size()];
      ABSL_ASSIGN_OR_RETURN(const RunResult exact, context_.run({.feeds = feeds, .profile = true}));
      ABSL_ASSIGN_OR_RETURN(
          const RunResult rounded,
          context_.run({feeds, Precision::kFloat32, all, /*tune=*/true, /*profile=*/true}));
      std::map<std::string_view, double> exact_seconds;
      for (const StepTiming& step : exact.steps) exact_seconds[step.label] += step.seconds;
      std::map<std::string_view, double> rounded_seconds;
      for (const StepTiming& step : rounded.steps) rounded_seconds[step.label] += step.seconds;
      for (const StepTiming& step : rounded.steps) {
        // An op without a step of its own in the exact plan is fused with others, which is faster.
        if (!absl::StrContains(step.problem, " int16 ") || !exact_seconds.contains(step.label))
          continue;
        by_problem[step.problem].first.push_back(exact_seconds[step.label]);
        by_problem[step.problem].second.push_back(rounded_seconds[step.label]);
        if (run < std::ssize(samples_)) steps.emplace_back(OpIdOf(step.label), step.problem);
      }
    }
    // Layers of one shape pool their samples, which are noisy.
    std::vector<std::pair<OpId, double>> gains;
    for (const auto& [op, problem] : steps) {
      auto known = std::ranges::find(gains, op, &std::pair<OpId, double>::first);
      if (known == gains.end()) known = gains.emplace(known, op, 0);
      known->second += Median(by_problem[problem].first) - Median(by_problem[problem].second);
    }
    gains.resize(std::min(gains.size(), kMaxOps));
    return gains;
  }

  absl::StatusOr<std::set<OpId>> ChooseOps(const std::shared_ptr<const Rounding>& all) const {
    ABSL_ASSIGN_OR_RETURN(const auto ops, MeasureGains(all));
    Floats gains;
    for (const auto& [op, gain] : ops) gains.push_back(gain);
    const auto ids_of = [&](std::span<const size_t> indices) {
      std::set<OpId> ids;
      for (const size_t index : indices) ids.insert(ops[index].first);
      return ids;
    };
    const auto error_of = [&](std::span<const size_t> indices) {
      const auto rounding = std::make_shared<Rounding>(ids_of(indices));
      const absl::Cleanup drop = [&] { context_.drop_plans(*rounding); };
      return ErrorWith(Precision::kFloat32, rounding, /*tune=*/false);
    };
    // Tuning the chosen plan as a whole may still change its tactics, and with them its error.
    constexpr double kRoom = 0.9;
    ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> chosen,
                          ChooseApproximateOps(gains, kRoom * allowance_, error_of));
    return ids_of(chosen);
  }

  // The two plans take turns on each sample, and the times are the means over the samples.
  absl::Status Time(BudgetChoice& choice) const {
    const auto count = static_cast<double>(samples_.size());
    const size_t min_runs =
        choice.is_exact() ? 1 : std::max<size_t>(3, kMinTimedRuns / samples_.size());
    for (const NamedTensors& feeds : samples_) {
      Floats exact;
      Floats ratios;
      for (double spent = choice.is_exact() ? kTimedSeconds : 0;
           exact.size() < min_runs ||
           (spent < kTimedSeconds / count && exact.size() < kMaxTimedRuns);) {
        ABSL_ASSIGN_OR_RETURN(const RunResult before, context_.run({feeds}));
        ABSL_ASSIGN_OR_RETURN(const RunResult after,
                              context_.run({feeds, choice.precision, choice.rounding}));
        exact.push_back(SecondsOf(before));
        ratios.push_back(SecondsOf(after) / SecondsOf(before));
        spent += SecondsOf(before) + SecondsOf(after);
      }
      choice.exact_seconds += Median(exact) / count;
      choice.seconds += Median(exact) * Median(ratios) / count;
    }
    return absl::OkStatus();
  }

  std::span<const NamedTensors> samples_;
  double allowance_;
  const CalibrationContext& context_;
  std::vector<NamedTensors> exact_;  // The outputs of each sample.
};

}  // namespace

double ErrorOf(const NamedTensors& actual, const NamedTensors& exact) {
  double error = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    error = std::max(error, RelativeError(actual[i].second, exact[i].second));
  }
  return error;
}

absl::StatusOr<BudgetChoice> Calibrate(std::span<const NamedTensors> samples, double max_error,
                                       const CalibrationContext& context) {
  return Calibrator(samples, max_error, context).Run();
}

}  // namespace opserve
