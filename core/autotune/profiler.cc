#include "core/autotune/profiler.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/autotune/selector.h"
#include "core/autotune/verification.h"
#include "core/base/stopwatch.h"
#include "core/kernel/interruption.h"

namespace opserve {
namespace {

// With three samples or more, no single one decides the median.
constexpr int kMinRounds = 3;
constexpr int kMaxRounds = 15;
// After this many samples in a row that were all disturbed, the machine is too busy to go on.
constexpr int kMaxLostSamples = 4;

// Whether there is time for another round, after `rounds` that took `seconds` in all.
bool HasTimeAfter(int rounds, double seconds) { return seconds < (rounds < 5 ? 1 : 0.25); }

// A candidate whose best sample is this many times the overall best is not timed again, which
// leaves more of the time budget for the close ones.
double CutoffRatioAfter(int rounds) {
  if (rounds >= 6) return 1.15;
  return rounds >= 3 ? 1.35 : 2;
}

// A candidate that has passed verification, with its samples so far.
struct TimedTrial {
  Measurement* measurement;
  TacticRunner::Trial trial;
  std::vector<double> samples;
  bool active = true;
};

absl::Status CheckCanContinue(const ProfileContext& context) {
  ABSL_RETURN_IF_ERROR(context.site.device.Health());
  ABSL_RETURN_IF_ERROR(Interruption::Check());
  return context.cancellation.Check();
}

// If `status` is the candidate's own fault, records it in `measurement` and returns OK. Any other
// error, and the loss of the device, is returned and ends the profiling.
absl::Status RecordFailure(const absl::Status& status, const Device& device,
                           Measurement& measurement) {
  if (status.ok() || absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) return status;
  if (absl::Status health = device.Health(); !health.ok()) {
    measurement.failure = kDeviceLost;
    return health;
  }
  if (absl::IsResourceExhausted(status) || absl::IsUnavailable(status)) return status;
  measurement.failure = status.ToString();
  return absl::OkStatus();
}

void DropSlowTrials(std::vector<TimedTrial>& trials, double ratio) {
  double best = std::numeric_limits<double>::infinity();
  for (const TimedTrial& timed : trials) {
    if (timed.active && !timed.samples.empty())
      best = std::min(best, std::ranges::min(timed.samples));
  }
  for (TimedTrial& timed : trials) {
    if (!timed.active || timed.samples.size() < 2) continue;
    timed.active = std::ranges::min(timed.samples) <= ratio * best;
  }
}

// Where runs are long, one sample is enough for a candidate that was far behind in its checks too.
void DropHopelessTrials(std::vector<TimedTrial>& trials) {
  constexpr double kLongSeconds = 2e-3;
  double best = std::numeric_limits<double>::infinity();
  for (const TimedTrial& timed : trials) best = std::min(best, timed.trial.least_seconds);
  for (TimedTrial& timed : trials) {
    if (best < kLongSeconds || timed.trial.least_seconds < 1.4 * best || timed.samples.empty())
      continue;
    timed.samples.push_back(timed.samples.front());
    timed.active = false;
  }
}

// Times each candidate once per round. Interleaving spreads the machine's noise evenly, and evicts
// each candidate's weights from the nearer caches, as the other layers of a model would.
absl::Status TimeInterleaved(TacticRunner& harness, std::vector<TimedTrial>& trials, int min_rounds,
                             const ProfileContext& context) {
  TimingExecutor* const executor = context.timing_executor;
  const Stopwatch watch;
  const auto clock = [&] { return executor ? executor->busy_seconds() : watch.seconds(); };
  const double start = clock();
  int lost_in_a_row = 0;
  for (int round = 0; round < kMaxRounds; ++round) {
    if (round >= min_rounds && !HasTimeAfter(round, clock() - start)) break;
    if (round == 1) DropHopelessTrials(trials);
    if (round >= 2) DropSlowTrials(trials, CutoffRatioAfter(round));
    const auto left = std::ranges::count_if(trials, &TimedTrial::active);
    if (round >= min_rounds && left < 2) break;
    for (TimedTrial& timed : trials) {
      if (!timed.active) continue;
      ABSL_RETURN_IF_ERROR(CheckCanContinue(context));
      const auto sample = [&] { return harness.Time(timed.trial); };
      const absl::StatusOr<std::optional<double>> seconds =
          executor ? executor->RetryIfDisturbed(sample)
                   : absl::StatusOr<std::optional<double>>(sample());
      ABSL_RETURN_IF_ERROR(
          RecordFailure(seconds.status(), context.site.device, *timed.measurement));
      timed.active = seconds.ok();
      const std::optional<double> kept = seconds.value_or(std::nullopt);
      if (kept) timed.samples.push_back(*kept);
      lost_in_a_row = seconds.ok() && !kept ? lost_in_a_row + 1 : 0;
      if (lost_in_a_row == kMaxLostSamples) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

absl::Status Measure(const Problem& problem, std::span<const Candidate> candidates,
                     const ProfileContext& context, std::span<Measurement> measurements) {
  HostAllocator& allocator = context.platform.allocator();
  ABSL_ASSIGN_OR_RETURN(const auto test, MakeTestInputs(problem, allocator));
  const auto& [test_problem, inputs] = test;
  // The reference kernel is only ever a candidate on its own, so it needs no check and one sample.
  const bool verify = !candidates.front().provider->is_reference();
  Verifier verifier;
  if (verify) {
    ABSL_ASSIGN_OR_RETURN(verifier, Verifier::Create(test, context.platform, context.host));
  }
  TacticRunner harness(test_problem, inputs, context.site, allocator, context.timing_executor);
  std::vector<TimedTrial> trials;
  for (size_t i = 0; i < candidates.size(); ++i) {
    ABSL_RETURN_IF_ERROR(CheckCanContinue(context));
    Measurement& measurement = measurements[i];
    measurement = {.tactic = candidates[i].tactic.id, .version = candidates[i].provider->version()};
    absl::StatusOr<TacticRunner::Trial> trial = harness.Prepare(candidates[i]);
    const absl::Status checked =
        trial.ok() && verify ? verifier.Check(harness, *trial) : trial.status();
    ABSL_RETURN_IF_ERROR(RecordFailure(checked, context.site.device, measurement));
    if (!checked.ok()) continue;
    measurement.scratch_bytes = static_cast<int64_t>(trial->kernel->scratch_bytes());
    trials.push_back({&measurement, *std::move(trial)});
  }
  ABSL_RETURN_IF_ERROR(TimeInterleaved(harness, trials, verify ? kMinRounds : 1, context));
  for (TimedTrial& timed : trials) {
    if (timed.samples.size() >= (verify ? 2U : 1U)) {
      Summarize(std::move(timed.samples), *timed.measurement);
    } else if (timed.measurement->usable()) {
      timed.measurement->seconds = kUntimed;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Measurement>> Profile(const Problem& problem,
                                                 std::span<const Candidate> candidates,
                                                 const ProfileContext& context) {
  std::vector<Measurement> measurements(candidates.size());
  absl::Status status = Measure(problem, candidates, context, measurements);
  if (status.ok() || !context.site.device.Health().ok()) return measurements;
  return status;
}

}  // namespace opserve
