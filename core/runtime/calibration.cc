#include "core/runtime/calibration.h"

#include <algorithm>
#include <array>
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

// The CPU's approximations, in the order in which they are tried. Each may take over ops from those
// before it.
struct Stage {
  Approximation approximation;
  double share;     // Of the allowance, for the error of all the stages so far.
  double min_gain;  // Of an op's time. It keeps the noise of the timings from adding error.
};
// No stage has the whole allowance, since tuning the chosen plan may still change its tactics. The
// errors of the coarse ones vary more from input to input, so they leave a wider margin.
constexpr auto kStages = std::to_array<Stage>({
    {Approximation::kInt16, 0.9, 0},
    {Approximation::kHalfWeights, 0.9, 0.08},
    {Approximation::kInt16LargeTiles, 0.4, 0.08},
    {Approximation::kInt8, 0.4, 0.08},
});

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
    if (context_.device.is_host()) {
      BudgetChoice& by_op = candidates.emplace_back();
      for (const Stage& stage : kStages) ABSL_RETURN_IF_ERROR(Extend(by_op, stage));
    }
    double speedup = kMinSpeedup;
    for (BudgetChoice& choice : candidates) {
      if (choice.is_exact()) continue;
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

  // What `all` saves over `current` in each op that it approximates, in the order in which they
  // run.
  absl::StatusOr<std::vector<std::pair<OpId, double>>> MeasureGains(
      const std::shared_ptr<const Rounding>& current, const std::shared_ptr<const Rounding>& all,
      const Stage& stage) const {
    // Tuning a kernel of every kind for every op would take several times as long.
    const bool tune = &stage == &kStages.front();
    const std::string word = absl::StrCat(" ", Name(stage.approximation), " ");
    std::map<std::string, std::pair<Floats, Floats>> by_problem;
    std::vector<std::pair<OpId, std::string>> ops;
    for (int run = 0; run < kProfiledRuns * std::ssize(samples_); ++run) {
      const NamedTensors& feeds = samples_[run % samples_.size()];
      ABSL_ASSIGN_OR_RETURN(const RunResult before,
                            context_.run({.feeds = feeds, .rounding = current, .profile = true}));
      ABSL_ASSIGN_OR_RETURN(const RunResult after, context_.run({feeds, Precision::kFloat32, all,
                                                                 tune, /*profile=*/true}));
      std::map<std::string_view, double> seconds_before;
      for (const StepTiming& op : before.steps) seconds_before[op.label] += op.seconds;
      std::map<std::string_view, double> seconds_after;
      for (const StepTiming& op : after.steps) seconds_after[op.label] += op.seconds;
      for (const StepTiming& op : after.steps) {
        // An op that had no step of its own was fused with others, which is faster.
        if (!absl::StrContains(op.problem, word) || !seconds_before.contains(op.label)) continue;
        by_problem[op.problem].first.push_back(seconds_before[op.label]);
        by_problem[op.problem].second.push_back(seconds_after[op.label]);
        if (run < std::ssize(samples_)) ops.emplace_back(OpIdOf(op.label), op.problem);
      }
      if (ops.empty() && run + 1 == std::ssize(samples_)) break;
    }
    // Layers of one shape pool their samples, which are noisy.
    std::vector<std::pair<OpId, double>> gains;
    for (const auto& [op, problem] : ops) {
      auto known = std::ranges::find(gains, op, &std::pair<OpId, double>::first);
      if (known == gains.end()) known = gains.emplace(known, op, 0);
      const auto& [before, after] = by_problem[problem];
      known->second += (1 - stage.min_gain) * Median(before) - Median(after);
    }
    return gains;
  }

  // Gives the stage's approximation to the ops where it saves the most time for its error.
  absl::Status Extend(BudgetChoice& choice, const Stage& stage) const {
    const auto added_to = [&](double total) {
      return std::sqrt(std::max(total * total - choice.error * choice.error, 0.0));
    };
    const double room = added_to(stage.share * allowance_);
    if (room == 0) return absl::OkStatus();
    const auto all = std::make_shared<Rounding>(stage.approximation);
    // Its plans keep the rounded weights packed for all the trials.
    const absl::Cleanup drop_all = [&] { context_.drop_plans(*all); };
    ABSL_ASSIGN_OR_RETURN(const auto ops, MeasureGains(choice.rounding, all, stage));
    Floats gains;
    for (const auto& [op, gain] : ops) gains.push_back(gain);
    const auto with = [&](std::span<const size_t> indices) {
      ApproximateOps extended = choice.ops;
      for (const size_t index : indices) {
        if (extended.size() < kMaxOps) extended[ops[index].first] = stage.approximation;
      }
      return extended;
    };
    const auto added_error = [&](std::span<const size_t> indices) -> absl::StatusOr<double> {
      const auto rounding = std::make_shared<Rounding>(with(indices));
      const absl::Cleanup drop = [&] { context_.drop_plans(*rounding); };
      ABSL_ASSIGN_OR_RETURN(const double error,
                            ErrorWith(Precision::kFloat32, rounding, /*tune=*/false));
      return added_to(error);
    };
    ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> chosen,
                          ChooseApproximateOps(gains, room, added_error));
    if (chosen.empty()) return absl::OkStatus();
    choice.ops = with(chosen);
    const auto old = std::exchange(choice.rounding, std::make_shared<Rounding>(choice.ops));
    const absl::Cleanup drop_old = [&] {
      if (old != nullptr) context_.drop_plans(*old);
    };
    ABSL_ASSIGN_OR_RETURN(choice.error,
                          ErrorWith(Precision::kFloat32, choice.rounding, /*tune=*/false));
    return absl::OkStatus();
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
