#include "core/autotune/bench/driver.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/base/exceptions.h"
#include "core/autotune/bench/op_traits.h"
#include "core/autotune/bench/peak.h"

namespace opserve::bench {
namespace {

// Inputs are drawn this often before outputs that are all zero are taken as the op's nature.
constexpr uint64_t kSeeds = 4;
// No reference kernel is faster. One cannot be interrupted, so it must not start without hope.
constexpr double kReferenceFlopsPerSecond = 2e10;

std::vector<Candidate> Select(const std::vector<Candidate>& all, const Strings& wanted) {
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

absl::StatusOr<std::vector<Tensor>> ComputeExpected(const FilledProblem& filled, Site host,
                                                    const Platform& platform) {
  ABSL_ASSIGN_OR_RETURN(const Candidate reference, platform.kernels().Reference(filled.problem));
  TestBench bench(filled.problem, filled.inputs, host, platform.allocator());
  ABSL_ASSIGN_OR_RETURN(const TestBench::Trial trial, bench.Prepare(reference));
  return bench.Compute(trial);
}

}  // namespace

absl::Status Driver::Run(const Problem& problem) {
  ABSL_RETURN_IF_ERROR(venue_.cancellation.Check());
  Case result{.problem = ToString(problem), .verdict = Verdict::kSkipped};
  if (std::ranges::all_of(problem.outputs, [](const auto& type) { return type.elements() == 0; })) {
    result.reason = "the output is empty, so no kernel runs";
    venue_.report(result);
    return absl::OkStatus();
  }
  // On a worker, since a library's choice of tactics depends on the thread that asks.
  std::vector<Candidate> all;
  ABSL_RETURN_IF_ERROR(venue_.borrow([&](Site /*site*/, Site /*host*/) {
    all = venue_.platform.kernels().List(problem, venue_.backends);
    return absl::OkStatus();
  }));
  if (all.empty()) return RunWithoutTactics(problem);
  const std::vector<Candidate> selected = Select(all, settings_.tactics);
  if (!selected.empty()) return RunCandidates(problem, selected);
  result.reason = absl::StrCat("none of its ", all.size(), " tactics was asked for");
  venue_.report(result);
  return absl::OkStatus();
}

absl::Status Driver::RunWithoutTactics(const Problem& problem) {
  const absl::StatusOr<Candidate> reference = venue_.platform.kernels().Reference(problem);
  if (reference.ok() && std::ranges::count(venue_.backends, reference->backend) > 0 &&
      !Select({*reference}, settings_.tactics).empty()) {
    return RunCandidates(problem, {*reference});
  }
  venue_.report({.problem = ToString(problem),
                 .verdict = Verdict::kUnimplemented,
                 .reason = absl::StrCat("no tactic of ", venue_.device.name(), " takes it")});
  return absl::OkStatus();
}

absl::Status Driver::RunCandidates(const Problem& problem,
                                   const std::vector<Candidate>& candidates) {
  // The reference has nothing to be checked against, but it is what runs, so its time counts.
  const bool only_reference = candidates.front().provider->is_reference();
  const bool check = settings_.check && !only_reference;
  const bool runs = check || settings_.time;
  Material material;
  absl::Status ready;
  if (runs) {
    ready =
        CheckTimeFor(check || only_reference ? CountFlops(problem) / kReferenceFlopsPerSecond : 0);
  }
  if (runs && ready.ok()) {
    ABSL_RETURN_IF_ERROR(venue_.borrow([&](Site /*site*/, Site host) {
      ready = CatchExceptions([&] { return Prepare(problem, check, host, material); });
      return absl::OkStatus();
    }));
  }
  for (const Candidate& candidate : candidates) {
    Case result{ToString(problem), candidate.tactic.id};
    absl::Status status = runs && ready.ok() ? CheckTimeFor(0) : ready;
    const bool starts = runs && status.ok();
    if (starts) {
      ABSL_RETURN_IF_ERROR(venue_.borrow([&](Site site, Site /*host*/) {
        status = CatchExceptions([&] { return RunCase(material, candidate, site, result); });
        return absl::OkStatus();
      }));
    }
    ABSL_RETURN_IF_ERROR(
        Judge(status, starts && !only_reference ? Verdict::kFailed : Verdict::kSkipped, result));
    if (only_reference && result.verdict == Verdict::kPassed) {
      result.verdict = Verdict::kUnimplemented;
      result.reason = "only the reference kernel takes it";
    }
    venue_.report(result);
  }
  return absl::OkStatus();
}

absl::Status Driver::Prepare(const Problem& problem, bool check, Site host, Material& material) {
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    ABSL_RETURN_IF_ERROR(venue_.cancellation.Check());
    material = {};
    ABSL_ASSIGN_OR_RETURN(material.filled, Fill(problem, seed, venue_.platform.allocator()));
    if (!check) break;
    absl::StatusOr<std::vector<Tensor>> expected =
        ComputeExpected(material.filled, host, venue_.platform);
    if (!expected.ok()) return WithContext(expected.status(), "the reference kernel");
    material.expected = *std::move(expected);
    if (CanExposeAFault(material.expected)) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Driver::MeasurePeak(const Problem& problem, Site site) {
  const PeakContext context{venue_.platform, site, venue_.cancellation};
  if (CountFlops(problem) == 0) {
    // Beside each case, since other tenants of the machine change what its memory can do.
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

absl::Status Driver::RunCase(const Material& material, const Candidate& candidate, Site site,
                             Case& result) {
  const Problem& problem = material.filled.problem;
  TestBench bench(problem, material.filled.inputs, site, venue_.platform.allocator());
  ABSL_ASSIGN_OR_RETURN(const TestBench::Trial trial, bench.Prepare(candidate));
  if (!material.expected.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> actual, bench.Compute(trial));
    const Comparison& comparison =
        result.comparison.emplace(Compare(problem, actual, material.expected));
    if (comparison.mismatch_count > 0) {
      return Internal(comparison.mismatch_count, " of ", comparison.elements,
                      " elements differ from the reference");
    }
    if (!CanExposeAFault(material.expected)) {
      result.verdict = Verdict::kSkipped;
      result.reason = "the reference gives only zeros or NaN, so agreeing with it proves little";
    }
  }
  if (!settings_.time) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Samples samples,
                        Repeat(settings_.repetition, seconds_left(), venue_.cancellation,
                               [&] { return bench.Time(trial); }));
  const double flops = CountFlops(problem);
  const double work = flops > 0 ? flops : CountBytes(problem);
  // A case keeps its time even where there is no memory left to measure the peak.
  result.timing = {samples, flops > 0, samples.min_seconds > 0 ? work / samples.min_seconds : 0,
                   MeasurePeak(problem, site).value_or(0)};
  return absl::OkStatus();
}

absl::Status Driver::Judge(const absl::Status& status, Verdict otherwise, Case& result) {
  ABSL_RETURN_IF_ERROR(venue_.cancellation.Check());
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
