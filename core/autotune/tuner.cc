#include "core/autotune/tuner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/base/stopwatch.h"
#include "core/kernel/interruption.h"
#include "core/autotune/device_loss.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {
namespace {

constexpr std::chrono::milliseconds kPollInterval(20);

EntryId IdOf(const Device& device, const Contest& contest) {
  return EntryIdOf(device.info().fingerprint, contest.text);
}

LookupOutcome ReasonOfMiss(const TuningCache::Entry& entry, const Contest& contest) {
  if (entry.damaged) return LookupOutcome::kCorrupt;
  if (entry.measurements.empty()) return entry.evicted ? LookupOutcome::kEvicted : LookupOutcome::kNew;
  const auto known = [&](const Entrant& entrant) {
    const Measurement* const measurement = entrant.FindIn(entry.measurements);
    return measurement != nullptr && measurement->usable();
  };
  return std::ranges::none_of(contest.entrants, known) && std::ranges::any_of(contest.banned, known)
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

// The hardware or another request may be the cause, so the first loss only leaves a note, under a
// version that no library has. The second excludes the tactic, which ends the restarts.
void Accuse(Measurement measurement, const Device& device, const Contest& contest,
            TuningCache& cache) {
  const std::string& fingerprint = device.info().fingerprint;
  const Entrant note{measurement.tactic, measurement.version + "+suspect"};
  if (note.FindIn(cache.Find(fingerprint, contest.text).measurements) == nullptr) {
    spdlog::warn("{} is suspected on {}: {}", note.id, contest.text, measurement.failure);
    measurement.version = note.version;
  } else {
    Log(measurement, contest.text);
  }
  cache.Add({{fingerprint, contest.text, contest.family, std::move(measurement)}}, 0);
}

}  // namespace

const Measurement* Entrant::FindIn(std::span<const Measurement> measurements) const {
  const auto found = std::ranges::find_if(measurements, [this](const Measurement& known) {
    return known.tactic == id && known.version == version;
  });
  return found == measurements.end() ? nullptr : &*found;
}

absl::StatusOr<Timings> Tuner::Time(const Device& device, const Contest& contest) {
  notes_.entries.push_back(IdOf(device, contest));
  Timings timings = Recall(device, contest);
  if (status_.ok() && !timings.complete()) status_ = Complete(device, contest, timings);
  ABSL_RETURN_IF_ERROR(status_);
  settled_ &= timings.complete();
  if (timings.complete()) commons_.backlog.Settle(notes_.entries.back());
  return timings;
}

bool Tuner::CanTime(const Device& device, const std::string& text) const {
  return options_.policy == Policy::kMeasure || options_.policy == Policy::kMeasureIfFree ||
         !commons_.cache.Find(device.info().fingerprint, text).measurements.empty();
}

std::vector<Measurement> Tuner::Nearest(const Device& device, const std::string& family,
                                        const std::string& text) {
  return commons_.nearest.Find(device.info().fingerprint, family, text);
}

Timings Tuner::Recall(const Device& device, const Contest& contest) const {
  const TuningCache::Entry entry = commons_.cache.Find(device.info().fingerprint, contest.text);
  Timings timings;
  bool missing = false;
  for (const Entrant& entrant : contest.entrants) {
    const Measurement* const known = entrant.FindIn(entry.measurements);
    timings.measurements.push_back(known == nullptr ? std::nullopt : std::optional(*known));
    missing |= known == nullptr;
  }
  if (missing) timings.outcome = timings.later = ReasonOfMiss(entry, contest);
  return timings;
}

absl::Status Tuner::Complete(const Device& device, const Contest& contest, Timings& timings) {
  switch (options_.policy) {
    case Policy::kIgnore:
      break;
    case Policy::kDefer:
      Defer(device, contest, timings);
      break;
    case Policy::kRefuse:
      return absl::AbortedError("it has yet to be measured");
    case Policy::kMeasure:
      return MeasureInTurn(device, contest, timings);
    case Policy::kMeasureIfFree: {
      ABSL_ASSIGN_OR_RETURN(const bool done, TryToMeasure(device, contest, timings));
      if (!done) Defer(device, contest, timings);
    }
  }
  return absl::OkStatus();
}

absl::Status Tuner::MeasureInTurn(const Device& device, const Contest& contest, Timings& timings) {
  while (true) {
    std::unique_lock lock(commons_.measuring, std::defer_lock);
    while (!lock.try_lock_for(kPollInterval)) ABSL_RETURN_IF_ERROR(options_.may_go_on());
    ABSL_ASSIGN_OR_RETURN(const bool done, TryToMeasure(device, contest, timings));
    if (done) return absl::OkStatus();
    lock.unlock();
    std::this_thread::sleep_for(kPollInterval);
  }
}

absl::StatusOr<bool> Tuner::TryToMeasure(const Device& device, const Contest& contest,
                                         Timings& timings) {
  ABSL_RETURN_IF_ERROR(options_.may_go_on());
  timings = Recall(device, contest);
  if (timings.complete()) return true;
  const std::optional<Lease> lease =
      commons_.cache.TryLease(device.info().fingerprint, contest.text);
  timings = Recall(device, contest);
  if (timings.complete()) return true;
  if (!lease) return false;
  const absl::Status status = Measure(device, contest, timings);
  // Measuring takes more memory than running, which may still succeed.
  if (absl::IsResourceExhausted(status)) {
    timings.outcome = timings.later = LookupOutcome::kUnmeasured;
    notes_.short_of_memory = true;
    return true;
  }
  ABSL_RETURN_IF_ERROR(status);
  return true;
}

absl::Status Tuner::Measure(const Device& device, const Contest& contest, Timings& timings) {
  if (contest.bytes > options_.max_bytes) return ResourceExhausted("past the budget");
  std::vector<size_t> missing;
  for (size_t i = 0; i < timings.measurements.size(); ++i) {
    if (!timings.measurements[i]) missing.push_back(i);
  }
  const Stopwatch watch;
  // On a large problem the reference check takes minutes.
  const Interruption interruption(options_.may_go_on);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Measurement> measured, contest.measure(missing));
  if (const absl::Status health = device.Health(); !health.ok()) {
    const auto running = std::ranges::find(measured, kDeviceLost, &Measurement::failure);
    if (running != measured.end()) Accuse(*running, device, contest, commons_.cache);
    return absl::UnavailableError(
        absl::StrCat("device ", device.info().name(), " is lost: ", health.message()));
  }
  std::vector<CacheRow> rows;
  for (size_t i = 0; i < measured.size(); ++i) {
    Log(measured[i], contest.text);
    timings.measurements[missing[i]] = measured[i];
    rows.push_back({device.info().fingerprint, contest.text, contest.family, measured[i]});
  }
  commons_.cache.Add(rows, watch.seconds());
  if (!std::ranges::all_of(measured, &Measurement::usable)) ++commons_.failures;
  timings.later = LookupOutcome::kHit;
  return absl::OkStatus();
}

void Tuner::Defer(const Device& device, const Contest& contest, Timings& timings) {
  Backlog::Joined joined = commons_.backlog.Join(IdOf(device, contest));
  if (!joined.first) timings.outcome = LookupOutcome::kPending;
  timings.later = LookupOutcome::kPending;
  notes_.awaited.push_back(std::move(joined.item));
  notes_.awaited_bytes = std::max(notes_.awaited_bytes, contest.bytes);
}

}  // namespace opserve
