#include "core/autotune/bench/driver.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "core/autotune/bench/inputs.h"
#include "core/autotune/bench/op_traits.h"
#include "core/autotune/bench/peak.h"
#include "core/base/exceptions.h"

namespace opserve::bench {
namespace {

// How many sets of inputs are tried in search of one whose outputs are not all zero.
constexpr uint64_t kInputAttempts = 4;
// An upper bound on the speed of a reference kernel. A kernel cannot be interrupted, so one that
// could not finish within the budget even at this speed is not started.
constexpr double kReferenceFlopsPerSecond = 2e10;

std::vector<Candidate> SelectTactics(const std::vector<Candidate>& all, const Strings& wanted) {
  if (wanted.empty()) return all;
  std::vector<Candidate> selected;
  for (const Candidate& candidate : all) {
    const auto names_it = [&](const std::string& part) {
      const bool is_whole =
          std::ranges::any_of(all, [&](const Candidate& other) { return other.tactic.id == part; });
      return is_whole ? candidate.tactic.id == part : absl::StrContains(candidate.tactic.id, part);
    };
    if (std::ranges::any_of(wanted, names_it)) selected.push_back(candidate);
  }
  return selected;
}

absl::StatusOr<std::vector<Tensor>> ComputeExpected(const TestInputs& test, ExecutionSite host,
                                                    const Platform& platform) {
  ABSL_ASSIGN_OR_RETURN(const Candidate reference, platform.kernels().Reference(test.problem));
  TacticRunner runner(test.problem, test.inputs, host, platform.allocator());
  ABSL_ASSIGN_OR_RETURN(const TacticRunner::Trial trial, runner.Prepare(reference));
  return runner.Compute(trial);
}

// False if the outputs hold only zeros and NaN, which a broken kernel may well give too.
bool CanExposeAFault(std::span<const Tensor> expected) {
  return std::ranges::any_of(expected, [](const Tensor& tensor) {
    for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
      if (std::abs(tensor.FloatAt(i)) > 0) return true;
    }
    return false;
  });
}

Comparison CompareOutputs(const Problem& problem, std::span<const Tensor> actual,
                          std::span<const Tensor> expected) {
  // TF32 rounds only the factors of products.
  const MathMode math{.tf32 = problem.math.tf32 && CountFlops(problem) > 0,
                      .approximation = problem.math.approximation};
  Comparison comparison;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double bound = IsExact(problem) ? 0 : ToleranceOf(expected[i].type().dtype, math);
    CompareOutput(i, actual[i], expected[i], {bound, TypicalSize(expected[i])}, comparison);
  }
  return comparison;
}

}  // namespace

absl::Status Driver::Run(const Problem& problem) {
  ABSL_RETURN_IF_ERROR(environment_.cancellation.Check());
  Case result{.problem = ToString(problem), .verdict = Verdict::kSkipped};
  if (std::ranges::all_of(problem.outputs, [](const auto& type) { return type.elements() == 0; })) {
    result.reason = "the output is empty, so no kernel runs";
    environment_.report(result);
    return absl::OkStatus();
  }
  // The tactics are listed on a worker, because a library's list depends on the thread that asks.
  std::vector<Candidate> all;
  ABSL_RETURN_IF_ERROR(
      environment_.run_on_worker([&](ExecutionSite /*site*/, ExecutionSite /*host*/) {
        all = environment_.platform.kernels().List(problem, environment_.backends);
        return absl::OkStatus();
      }));
  if (all.empty()) return RunWithoutTactics(problem);
  const std::vector<Candidate> selected = SelectTactics(all, settings_.tactics);
  if (!selected.empty()) return RunCandidates(problem, selected);
  result.reason = absl::StrCat("none of its ", all.size(), " tactics was asked for");
  environment_.report(result);
  return absl::OkStatus();
}

absl::Status Driver::RunWithoutTactics(const Problem& problem) {
  const absl::StatusOr<Candidate> reference = environment_.platform.kernels().Reference(problem);
  if (reference.ok() && std::ranges::count(environment_.backends, reference->backend) > 0 &&
      !SelectTactics({*reference}, settings_.tactics).empty()) {
    return RunCandidates(problem, {*reference});
  }
  environment_.report(
      {.problem = ToString(problem),
       .verdict = Verdict::kUnimplemented,
       .reason = absl::StrCat("no tactic of ", environment_.device.name(), " takes it")});
  return absl::OkStatus();
}

absl::Status Driver::RunCandidates(const Problem& problem,
                                   const std::vector<Candidate>& candidates) {
  // The reference kernel cannot be checked against itself. It is still timed, since requests run
  // it.
  const bool only_reference = candidates.front().provider->is_reference();
  const bool check = settings_.check && !only_reference;
  const bool runs = check || settings_.time;
  ProblemData data;
  absl::Status ready;
  if (runs) {
    ready =
        CheckTimeFor(check || only_reference ? CountFlops(problem) / kReferenceFlopsPerSecond : 0);
  }
  if (runs && ready.ok()) {
    ABSL_RETURN_IF_ERROR(
        environment_.run_on_worker([&](ExecutionSite /*site*/, ExecutionSite host) {
          ready = CatchExceptions([&] { return Prepare(problem, check, host, data); });
          return absl::OkStatus();
        }));
  }
  for (const Candidate& candidate : candidates) {
    Case result{ToString(problem), candidate.tactic.id};
    absl::Status status = runs && ready.ok() ? CheckTimeFor(0) : ready;
    const bool starts = runs && status.ok();
    if (starts) {
      ABSL_RETURN_IF_ERROR(
          environment_.run_on_worker([&](ExecutionSite site, ExecutionSite /*host*/) {
            status = CatchExceptions([&] { return RunCase(data, candidate, site, result); });
            return absl::OkStatus();
          }));
    }
    ABSL_RETURN_IF_ERROR(SetVerdict(
        status, starts && !only_reference ? Verdict::kFailed : Verdict::kSkipped, result));
    if (only_reference && result.verdict == Verdict::kPassed) {
      result.verdict = Verdict::kUnimplemented;
      result.reason = "only the reference kernel takes it";
    }
    environment_.report(result);
  }
  return absl::OkStatus();
}

absl::Status Driver::Prepare(const Problem& problem, bool check, ExecutionSite host,
                             ProblemData& data) {
  for (uint64_t attempt = 0; attempt < kInputAttempts; ++attempt) {
    ABSL_RETURN_IF_ERROR(environment_.cancellation.Check());
    data = {};
    ABSL_ASSIGN_OR_RETURN(
        data.test, MakeTestInputs(problem, environment_.platform.allocator(), InputRange, attempt));
    if (!check) break;
    absl::StatusOr<std::vector<Tensor>> expected =
        ComputeExpected(data.test, host, environment_.platform);
    if (!expected.ok()) return WithContext(expected.status(), "the reference kernel");
    data.expected = *std::move(expected);
    if (CanExposeAFault(data.expected)) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Driver::MeasurePeak(const Problem& problem, ExecutionSite site) {
  const PeakContext context{environment_.platform, site, environment_.cancellation};
  if (CountFlops(problem) == 0) {
    // Memory bandwidth is measured anew for each case, because other work on the machine changes
    // it.
    return PeakBytesPerSecond(CountBytes(problem), settings_.repetition, seconds_left() / 4,
                              context);
  }
  const std::pair key(problem.dtype(), problem.math.tf32);
  if (!peak_flops_.contains(key)) {
    ABSL_ASSIGN_OR_RETURN(const double peak, PeakFlopsPerSecond(key.first, key.second, context));
    peak_flops_[key] = peak;
  }
  return peak_flops_[key];
}

absl::Status Driver::RunCase(const ProblemData& data, const Candidate& candidate,
                             ExecutionSite site, Case& result) {
  const Problem& problem = data.test.problem;
  TacticRunner runner(problem, data.test.inputs, site, environment_.platform.allocator());
  ABSL_ASSIGN_OR_RETURN(const TacticRunner::Trial trial, runner.Prepare(candidate));
  if (!data.expected.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> actual, runner.Compute(trial));
    const Comparison& comparison =
        result.comparison.emplace(CompareOutputs(problem, actual, data.expected));
    if (comparison.mismatch_count > 0) {
      return Internal(comparison.mismatch_count, " of ", comparison.elements,
                      " elements differ from the reference");
    }
    if (!CanExposeAFault(data.expected)) {
      result.verdict = Verdict::kSkipped;
      result.reason = "the reference gives only zeros or NaN, so agreeing with it proves little";
    }
  }
  if (!settings_.time) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Samples samples,
                        Repeat(settings_.repetition, seconds_left(), environment_.cancellation,
                               [&] { return runner.Time(trial); }));
  const double flops = CountFlops(problem);
  const double work = flops > 0 ? flops : CountBytes(problem);
  // A case keeps its time even where there is no memory left to measure the peak.
  result.timing = {samples, flops > 0, samples.min_seconds > 0 ? work / samples.min_seconds : 0,
                   MeasurePeak(problem, site).value_or(0)};
  return absl::OkStatus();
}

absl::Status Driver::SetVerdict(const absl::Status& status, Verdict otherwise, Case& result) {
  ABSL_RETURN_IF_ERROR(environment_.cancellation.Check());
  if (status.ok()) return status;
  result.verdict = otherwise;
  if (absl::IsResourceExhausted(status)) result.verdict = Verdict::kSkipped;
  if (absl::IsUnimplemented(status)) result.verdict = Verdict::kUnimplemented;
  result.reason = status.message();
  return absl::OkStatus();
}

absl::Status Driver::CheckTimeFor(double seconds) {
  if (seconds < seconds_left()) return absl::OkStatus();
  out_of_time_ = true;
  return ResourceExhausted(seconds_left() > 0 ? "the reference kernel would outlast the time budget"
                                              : "the time budget is spent",
                           " (--budget)");
}

}  // namespace opserve::bench
