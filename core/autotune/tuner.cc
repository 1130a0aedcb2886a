#include "core/autotune/tuner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/autotune/cache/tuning_cache.h"
#include "core/base/stopwatch.h"
#include "core/kernel/interruption.h"

namespace opserve {
namespace {

constexpr std::chrono::milliseconds kPollInterval(20);

EntryId IdOf(const Device& device, const TuningTask& task) {
  return EntryIdOf(device.info().fingerprint, task.text);
}

void Log(const Measurement& measurement, const std::string& problem) {
  if (measurement.untimed()) {
    spdlog::debug("{} could not be timed undisturbed on {}", measurement.tactic, problem);
  } else if (measurement.usable()) {
    spdlog::debug("{} takes {:.1f} us on {}", measurement.tactic, measurement.seconds * 1e6,
                  problem);
  } else {
    spdlog::warn("{} is excluded from {}: {}", measurement.tactic, problem, measurement.failure);
  }
}

}  // namespace

void RecordDeviceLoss(CacheRow row, TuningCache& cache) {
  Measurement& measurement = row.measurement;
  const CandidateKey suspect{measurement.tactic, measurement.version + "+suspect"};
  if (suspect.FindIn(cache.Find(row.device, row.problem).measurements) == nullptr) {
    spdlog::warn("{} is suspected on {}: {}", suspect.id, row.problem, measurement.failure);
    measurement.version = suspect.version;
  } else {
    Log(measurement, row.problem);
  }
  cache.Add({std::move(row)}, 0);
}

absl::StatusOr<Tuner::Outcome> Tuner::Complete(const Device& device, const TuningTask& task) {
  if (!options_.blocking) return TryToComplete(device, task);
  while (true) {
    std::unique_lock lock(timings_.state().measuring, std::defer_lock);
    while (!lock.try_lock_for(kPollInterval)) ABSL_RETURN_IF_ERROR(options_.check_cancelled());
    ABSL_ASSIGN_OR_RETURN(const Outcome outcome, TryToComplete(device, task));
    if (outcome != Outcome::kLeased) return outcome;
    lock.unlock();
    std::this_thread::sleep_for(kPollInterval);
  }
}

std::vector<size_t> Tuner::Missing(const Device& device, const TuningTask& task) const {
  const TuningCache::Entry entry = timings_.Find(device.info().fingerprint, task.text);
  std::vector<size_t> missing;
  for (size_t i = 0; i < task.candidates.size(); ++i) {
    if (task.candidates[i].FindIn(entry.measurements) == nullptr) missing.push_back(i);
  }
  return missing;
}

absl::StatusOr<Tuner::Outcome> Tuner::TryToComplete(const Device& device, const TuningTask& task) {
  ABSL_RETURN_IF_ERROR(options_.check_cancelled());
  if (Missing(device, task).empty()) return Outcome::kComplete;
  // Asking for the lease also fetches the shared store's copy of the entry, so look it up again.
  const std::optional<Lease> lease =
      timings_.state().cache.TryLease(device.info().fingerprint, task.text);
  const std::vector<size_t> missing = Missing(device, task);
  if (missing.empty()) return Outcome::kComplete;
  if (!lease) return Outcome::kLeased;
  const absl::Status status = Measure(device, task, missing);
  if (absl::IsResourceExhausted(status)) {
    timings_.Remember(IdOf(device, task), {.reason = task.reason, .short_of_memory = true});
    return Outcome::kShortOfMemory;
  }
  ABSL_RETURN_IF_ERROR(status);
  return Outcome::kComplete;
}

absl::Status Tuner::Measure(const Device& device, const TuningTask& task,
                            std::span<const size_t> missing) {
  if (task.bytes > options_.max_bytes) return ResourceExhausted("past the budget");
  SharedTuningState& state = timings_.state();
  const std::string& fingerprint = device.info().fingerprint;
  TimingLookup::Attempt attempt{task.reason, timings_.Find(fingerprint, task.text).measurements};
  const Stopwatch watch;
  // The reference kernel can take minutes on a large problem, so it must see cancellation too.
  double paused = 0;
  const auto check = [&] {
    const Stopwatch pause;
    absl::Status status = options_.check_cancelled();
    paused += pause.seconds();
    return status;
  };
  const Interruption interruption(check);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Measurement> measured, task.measure(missing));
  if (const absl::Status health = device.Health(); !health.ok()) {
    const auto running = std::ranges::find(measured, kDeviceLost, &Measurement::failure);
    if (running != measured.end()) {
      RecordDeviceLoss({fingerprint, task.text, task.family, *running}, state.cache);
    }
    return absl::UnavailableError(
        absl::StrCat("device ", device.info().name(), " is lost: ", health.message()));
  }
  std::vector<CacheRow> rows;
  for (const Measurement& measurement : measured) {
    Log(measurement, task.text);
    rows.push_back({fingerprint, task.text, task.family, measurement});
  }
  const double seconds = watch.seconds() - paused;
  seconds_ += seconds;
  state.cache.Add(rows, seconds);
  if (!std::ranges::all_of(measured, &Measurement::usable)) ++state.failures;
  MergeMeasurements(measured, attempt.measurements);
  timings_.Remember(IdOf(device, task), std::move(attempt));
  return absl::OkStatus();
}

}  // namespace opserve
