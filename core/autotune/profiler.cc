#include "core/autotune/profiler.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/stopwatch.h"
#include "core/autotune/device_loss.h"
#include "core/autotune/selector.h"
#include "core/autotune/verification.h"

namespace opserve {
namespace {

// With three samples or more, no single one decides the median.
constexpr int kLeastRounds = 3;
constexpr int kMostRounds = 15;

// Whether a race that has taken `seconds` gets another round after these.
bool HasTimeAfter(int rounds, double seconds) { return seconds < (rounds < 5 ? 1 : 0.25); }

// A candidate whose best sample is this far behind is timed no further, which leaves the time to
// the close ones.
double HopelessRatioAfter(int rounds) {
  if (rounds >= 6) return 1.15;
  return rounds >= 3 ? 1.35 : 2;
}

struct Contestant {
  Measurement* measurement;
  TestBench::Trial trial;
  std::vector<double> samples;
  bool running = true;
};

absl::Status MayGoOn(const ProfileContext& context) {
  ABSL_RETURN_IF_ERROR(context.site.device.Health());
  return context.cancellation.Check();
}

// Records a fault of the candidate's own. Returns any other, and the loss of the device.
absl::Status Blame(const absl::Status& status, const Device& device, Measurement& measurement) {
  if (status.ok() || absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) return status;
  if (absl::Status health = device.Health(); !health.ok()) {
    measurement.failure = kDeviceLost;
    return health;
  }
  if (absl::IsResourceExhausted(status) || absl::IsUnavailable(status)) return status;
  measurement.failure = status.ToString();
  return absl::OkStatus();
}

absl::StatusOr<Verifier> MakeVerifier(const Problem& problem, const std::vector<Tensor>& inputs,
                                      const ProfileContext& context) {
  ABSL_ASSIGN_OR_RETURN(const Candidate reference, context.platform.kernels().Reference(problem));
  TestBench bench(problem, inputs, context.host, context.platform.allocator());
  return Verifier::Create(bench, reference);
}

void DropHopeless(std::vector<Contestant>& contestants, double ratio) {
  double best = std::numeric_limits<double>::infinity();
  for (const Contestant& contestant : contestants) {
    if (contestant.running) best = std::min(best, std::ranges::min(contestant.samples));
  }
  for (Contestant& contestant : contestants) {
    if (!contestant.running) continue;
    contestant.running = std::ranges::min(contestant.samples) <= ratio * best;
  }
}

// Taking turns spreads the machine's noise evenly, and pushes each candidate's weights out of the
// nearer caches, as the other layers of a model do.
absl::Status Race(TestBench& bench, std::vector<Contestant>& contestants, int least_rounds,
                  const ProfileContext& context) {
  Lender* const lender = context.lender;
  const Stopwatch watch;
  const auto clock = [&] { return lender == nullptr ? watch.seconds() : lender->seconds_lent(); };
  const double start = clock();
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= least_rounds && !HasTimeAfter(round, clock() - start)) break;
    if (round >= 2) DropHopeless(contestants, HopelessRatioAfter(round));
    const auto left = std::ranges::count_if(contestants, &Contestant::running);
    if (round >= least_rounds && left < 2) break;
    for (Contestant& contestant : contestants) {
      if (!contestant.running) continue;
      ABSL_RETURN_IF_ERROR(MayGoOn(context));
      const auto sample = [&] { return bench.Time(contestant.trial); };
      const absl::StatusOr<double> seconds =
          lender == nullptr ? sample() : lender->Undisturbed(sample);
      ABSL_RETURN_IF_ERROR(Blame(seconds.status(), context.site.device, *contestant.measurement));
      contestant.running = seconds.ok();
      if (seconds.ok()) contestant.samples.push_back(*seconds);
    }
  }
  return absl::OkStatus();
}

absl::Status Measure(const Problem& problem, std::span<const Candidate> candidates,
                     const ProfileContext& context, std::span<Measurement> measurements) {
  HostAllocator& allocator = context.platform.allocator();
  ABSL_ASSIGN_OR_RETURN(const auto test, TestBench::MakeInputs(problem, allocator));
  const auto& [test_problem, inputs] = test;
  // The reference is a candidate only on its own, with nothing to be checked or timed against.
  const bool contested = !candidates.front().provider->is_reference();
  Verifier verifier;
  if (contested) {
    ABSL_ASSIGN_OR_RETURN(verifier, MakeVerifier(test_problem, inputs, context));
  }
  TestBench bench(test_problem, inputs, context.site, allocator, context.lender);
  std::vector<Contestant> contestants;
  for (size_t i = 0; i < candidates.size(); ++i) {
    ABSL_RETURN_IF_ERROR(MayGoOn(context));
    Measurement& measurement = measurements[i];
    measurement = {.tactic = candidates[i].tactic.id, .version = candidates[i].provider->version()};
    absl::StatusOr<TestBench::Trial> trial = bench.Prepare(candidates[i]);
    const absl::Status verdict =
        trial.ok() && contested ? verifier.Check(bench, *trial) : trial.status();
    ABSL_RETURN_IF_ERROR(Blame(verdict, context.site.device, measurement));
    if (!verdict.ok()) continue;
    measurement.scratch_bytes = static_cast<int64_t>(trial->kernel->scratch_bytes());
    contestants.push_back({&measurement, *std::move(trial)});
  }
  ABSL_RETURN_IF_ERROR(Race(bench, contestants, contested ? kLeastRounds : 1, context));
  for (Contestant& contestant : contestants) {
    if (contestant.samples.empty()) continue;
    Summarize(std::move(contestant.samples), *contestant.measurement);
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
