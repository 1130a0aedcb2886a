#include "server/api/opserve/bench_messages.h"

#include <array>
#include <cmath>

#include "absl/strings/str_replace.h"

namespace opserve {
namespace {

// Leaves the default in `setting` if the field is 0.
template <typename Number>
absl::Status Override(Number& setting, std::string_view field, Number given, Number most) {
  if (!(given >= 0 && given <= most)) {
    return OutOfRange(field, " is ", given, ", outside [0, ", most, "]");
  }
  if (given > 0) setting = given;
  return absl::OkStatus();
}

// Double quotes, since a problem's strings are in single ones.
std::string ShellWord(std::string_view text) {
  return absl::StrCat(
      "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"$", "\\$"}, {"`", "\\`"}}),
      "\"");
}

void Encode(const Comparison& comparison, v1::BenchCheck& check) {
  check.set_bound(comparison.bound);
  check.set_error(comparison.error);
  check.set_elements(comparison.elements);
  check.set_mismatch_count(comparison.mismatch_count);
  for (const Mismatch& mismatch : comparison.mismatches) {
    v1::Mismatch& added = *check.add_mismatches();
    added.set_output(mismatch.output);
    added.mutable_index()->Add(mismatch.index.begin(), mismatch.index.end());
    added.set_actual(mismatch.actual);
    added.set_expected(mismatch.expected);
  }
}

void Encode(const bench::Timing& timing, v1::BenchTiming& message) {
  message.set_repeats(timing.samples.count);
  message.set_min_seconds(timing.samples.min_seconds);
  message.set_median_seconds(timing.samples.median_seconds);
  message.set_unit(timing.counts_flops ? "GFLOP/s" : "GB/s");
  message.set_rate(timing.per_second / 1e9);
  message.set_peak(timing.peak_per_second / 1e9);
}

}  // namespace

absl::StatusOr<bench::Settings> DecodeSettings(const v1::BenchSettings& given) {
  constexpr double kDay = 86400;
  const std::string& mode = given.mode();
  bench::Settings settings{.check = mode != "performance",
                           .time = mode == "performance" || mode == "both",
                           .tactics = {given.tactics().begin(), given.tactics().end()}};
  if (!settings.time && !mode.empty() && mode != "correctness") {
    return InvalidArgument("mode is ", Quote(mode),
                           ": it must be 'correctness', 'performance' or 'both'");
  }
  bench::Repetition& repetition = settings.repetition;
  absl::Status status = Override(repetition.fixed, "repeats", given.repeats(), bench::kMaxRepeats);
  status.Update(Override(repetition.least, "min_repeats", given.min_repeats(), bench::kMaxRepeats));
  status.Update(Override(repetition.seconds, "case_seconds", given.case_seconds(), kDay));
  status.Update(Override(settings.budget_seconds, "budget_seconds", given.budget_seconds(), kDay));
  ABSL_RETURN_IF_ERROR(status);
  return settings;
}

v1::BenchCase Describe(const bench::Case& result, std::string_view flags) {
  // In the order of bench::Verdict.
  constexpr std::array kVerdicts = {"PASSED", "FAILED", "SKIPPED", "UNIMPLEMENTED"};
  v1::BenchCase message;
  message.set_problem(result.problem);
  message.set_tactic(result.tactic);
  message.set_status(kVerdicts[static_cast<size_t>(result.verdict)]);
  message.set_reason(result.reason);
  message.set_reproduce(absl::StrCat(
      "opserve bench ", flags, result.tactic.empty() ? "" : " --tactic " + ShellWord(result.tactic),
      " ", ShellWord(result.problem)));
  if (result.comparison) Encode(*result.comparison, *message.mutable_check());
  if (result.timing) Encode(*result.timing, *message.mutable_timing());
  return message;
}

void CountVerdict(v1::BenchSummary& summary, bench::Verdict verdict) {
  switch (verdict) {
    case bench::Verdict::kPassed:
      return summary.set_passed(summary.passed() + 1);
    case bench::Verdict::kFailed:
      return summary.set_failed(summary.failed() + 1);
    case bench::Verdict::kSkipped:
      return summary.set_skipped(summary.skipped() + 1);
    case bench::Verdict::kUnimplemented:
      return summary.set_unimplemented(summary.unimplemented() + 1);
  }
}

}  // namespace opserve
