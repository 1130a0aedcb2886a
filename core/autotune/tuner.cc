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

LookupOutcome MissReason(const TuningCache::Entry& entry, const TuningTask& task) {
  if (entry.damaged) return LookupOutcome::kCorrupt;
  if (entry.measurements.empty())
    return entry.evicted ? LookupOutcome::kEvicted : LookupOutcome::kNew;
  const auto known = [&](const CandidateKey& key) {
    const Measurement* const measurement = key.FindIn(entry.measurements);
    return measurement != nullptr && measurement->usable();
  };
  return std::ranges::none_of(task.candidates, known) && std::ranges::any_of(task.banned, known)
             ? LookupOutcome::kBanned
             : LookupOutcome::kStale;
}

void Log(const Measurement& measurement, const std::string& problem) {
  if (measurement.usable()) {
    spdlog::debug("{} takes {:.1f} us on {}", measurement.tactic, measurement.seconds * 1e6,
                  problem);
  } else {
    spdlog::warn("{} is excluded from {}: {}", measurement.tactic, problem, measurement.failure);
  }
}

// Records that the device was lost while a tactic ran. The cause may be the hardware or another
// request, so the first loss is stored under a version that no library has, where it excludes
// nothing. A second loss excludes the tactic, so that it cannot restart the server forever.
void RecordDeviceLoss(Measurement measurement, const Device& device, const TuningTask& task,
                      TuningCache& cache) {
  const std::string& fingerprint = device.info().fingerprint;
  const CandidateKey suspect{measurement.tactic, measurement.version + "+suspect"};
  if (suspect.FindIn(cache.Find(fingerprint, task.text).measurements) == nullptr) {
    spdlog::warn("{} is suspected on {}: {}", suspect.id, task.text, measurement.failure);
    measurement.version = suspect.version;
  } else {
    Log(measurement, task.text);
  }
  cache.Add({{fingerprint, task.text, task.family, std::move(measurement)}}, 0);
}

}  // namespace

const Measurement* CandidateKey::FindIn(std::span<const Measurement> measurements) const {
  const auto found = std::ranges::find_if(measurements, [this](const Measurement& known) {
    return known.tactic == id && known.version == version;
  });
  return found == measurements.end() ? nullptr : &*found;
}

absl::StatusOr<Timings> Tuner::Time(const Device& device, const TuningTask& task) {
  dependencies_.entries.push_back(IdOf(device, task));
  Timings timings = LookUp(device, task);
  if (status_.ok() && !timings.complete()) status_ = HandleMiss(device, task, timings);
  ABSL_RETURN_IF_ERROR(status_);
  all_measured_ &= timings.complete();
  if (timings.complete()) tuning_state_.backlog.Remove(dependencies_.entries.back());
  return timings;
}

bool Tuner::CanTime(const Device& device, const std::string& text) const {
  return options_.policy == Policy::kMeasure || options_.policy == Policy::kMeasureIfFree ||
         !tuning_state_.cache.Find(device.info().fingerprint, text).measurements.empty();
}

std::vector<Measurement> Tuner::Nearest(const Device& device, const std::string& family,
                                        const std::string& text) {
  return tuning_state_.nearest.Find(device.info().fingerprint, family, text);
}

Timings Tuner::LookUp(const Device& device, const TuningTask& task) const {
  const TuningCache::Entry entry = tuning_state_.cache.Find(device.info().fingerprint, task.text);
  Timings timings;
  bool missing = false;
  for (const CandidateKey& key : task.candidates) {
    const Measurement* const known = key.FindIn(entry.measurements);
    timings.measurements.push_back(known == nullptr ? std::nullopt : std::optional(*known));
    missing |= known == nullptr;
  }
  if (missing) timings.outcome = timings.later = MissReason(entry, task);
  return timings;
}

absl::Status Tuner::HandleMiss(const Device& device, const TuningTask& task, Timings& timings) {
  switch (options_.policy) {
    case Policy::kIgnore:
      break;
    case Policy::kDefer:
      Defer(device, task, timings);
      break;
    case Policy::kRefuse:
      return absl::AbortedError("it has yet to be measured");
    case Policy::kMeasure:
      return MeasureExclusively(device, task, timings);
    case Policy::kMeasureIfFree: {
      ABSL_ASSIGN_OR_RETURN(const bool done, TryToMeasure(device, task, timings));
      if (!done) Defer(device, task, timings);
    }
  }
  return absl::OkStatus();
}

absl::Status Tuner::MeasureExclusively(const Device& device, const TuningTask& task,
                                       Timings& timings) {
  while (true) {
    std::unique_lock lock(tuning_state_.measuring, std::defer_lock);
    while (!lock.try_lock_for(kPollInterval)) ABSL_RETURN_IF_ERROR(options_.check_cancelled());
    ABSL_ASSIGN_OR_RETURN(const bool done, TryToMeasure(device, task, timings));
    if (done) return absl::OkStatus();
    lock.unlock();
    std::this_thread::sleep_for(kPollInterval);
  }
}

// Returns false if another replica holds the lease on the problem.
absl::StatusOr<bool> Tuner::TryToMeasure(const Device& device, const TuningTask& task,
                                         Timings& timings) {
  ABSL_RETURN_IF_ERROR(options_.check_cancelled());
  timings = LookUp(device, task);
  if (timings.complete()) return true;
  // Asking for the lease also fetches the shared store's copy of the entry, so look it up again.
  const std::optional<Lease> lease =
      tuning_state_.cache.TryLease(device.info().fingerprint, task.text);
  timings = LookUp(device, task);
  if (timings.complete()) return true;
  if (!lease) return false;
  const absl::Status status = Measure(device, task, timings);
  // Measuring needs more memory than running, so the plan may still work with estimates.
  if (absl::IsResourceExhausted(status)) {
    timings.outcome = timings.later = LookupOutcome::kUnmeasured;
    dependencies_.short_of_memory = true;
    return true;
  }
  ABSL_RETURN_IF_ERROR(status);
  return true;
}

absl::Status Tuner::Measure(const Device& device, const TuningTask& task, Timings& timings) {
  if (task.bytes > options_.max_bytes) return ResourceExhausted("past the budget");
  std::vector<size_t> missing;
  for (size_t i = 0; i < timings.measurements.size(); ++i) {
    if (!timings.measurements[i]) missing.push_back(i);
  }
  const Stopwatch watch;
  // The reference kernel can take minutes on a large problem, so it must see cancellation too.
  const Interruption interruption(options_.check_cancelled);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Measurement> measured, task.measure(missing));
  if (const absl::Status health = device.Health(); !health.ok()) {
    const auto running = std::ranges::find(measured, kDeviceLost, &Measurement::failure);
    if (running != measured.end()) RecordDeviceLoss(*running, device, task, tuning_state_.cache);
    return absl::UnavailableError(
        absl::StrCat("device ", device.info().name(), " is lost: ", health.message()));
  }
  std::vector<CacheRow> rows;
  for (size_t i = 0; i < measured.size(); ++i) {
    Log(measured[i], task.text);
    timings.measurements[missing[i]] = measured[i];
    rows.push_back({device.info().fingerprint, task.text, task.family, measured[i]});
  }
  tuning_state_.cache.Add(rows, watch.seconds());
  if (!std::ranges::all_of(measured, &Measurement::usable)) ++tuning_state_.failures;
  timings.later = LookupOutcome::kHit;
  return absl::OkStatus();
}

void Tuner::Defer(const Device& device, const TuningTask& task, Timings& timings) {
  Backlog::Added added = tuning_state_.backlog.Add(IdOf(device, task));
  if (!added.is_new) timings.outcome = LookupOutcome::kPending;
  timings.later = LookupOutcome::kPending;
  dependencies_.pending.push_back(std::move(added.item));
  dependencies_.pending_bytes = std::max(dependencies_.pending_bytes, task.bytes);
}

}  // namespace opserve
