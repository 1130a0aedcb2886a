#include "core/tuning/tuner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/base/stopwatch.h"

namespace opserve {
namespace {

struct Recollection {
  Timings timings;
  std::vector<size_t> missing;  // The candidates that have no measurement yet.
};

Recollection Recall(const TuningCache::Entry& entry, std::span<const Candidate> candidates) {
  Recollection recalled{{std::vector<Measurement>(candidates.size()), Outcome::kHit}};
  for (size_t i = 0; i < candidates.size(); ++i) {
    const std::string version = candidates[i].provider->version();
    const auto found = std::ranges::find_if(entry.measurements, [&](const Measurement& known) {
      return known.tactic == candidates[i].tactic.id && known.version == version;
    });
    if (found != entry.measurements.end()) {
      recalled.timings.measurements[i] = *found;
      continue;
    }
    recalled.missing.push_back(i);
    recalled.timings.outcome = entry.measurements.empty() ? Outcome::kNew : Outcome::kStale;
    if (entry.damaged) recalled.timings.outcome = Outcome::kCorrupt;
  }
  return recalled;
}

}  // namespace

absl::StatusOr<Timings> Tuner::Time(const Problem& problem, std::span<const Candidate> candidates,
                                    const ProfileContext& context) {
  const std::string& device = context.site.device.info().fingerprint;
  const std::string text = ToString(problem);
  Recollection recalled = Recall(cache_.Find(device, text), candidates);
  if (recalled.missing.empty()) return std::move(recalled.timings);

  std::unique_lock lock(measuring_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(20))) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
  }
  recalled = Recall(cache_.Find(device, text), candidates);
  if (recalled.missing.empty()) return std::move(recalled.timings);

  std::vector<Candidate> unmeasured;
  for (const size_t index : recalled.missing) unmeasured.push_back(candidates[index]);
  const Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Measurement> measured,
                        Profile(problem, unmeasured, context));
  std::vector<CacheRow> rows;
  for (size_t i = 0; i < measured.size(); ++i) {
    const Measurement& measurement = measured[i];
    if (measurement.usable()) {
      spdlog::debug("{} takes {:.1f} us on {}", measurement.tactic, measurement.seconds * 1e6,
                    text);
    } else {
      spdlog::warn("{} is excluded from {}: {}", measurement.tactic, text, measurement.failure);
    }
    recalled.timings.measurements[recalled.missing[i]] = measurement;
    rows.push_back({device, text, problem.schema->family(), measurement});
  }
  cache_.Add(rows, watch.seconds());
  return std::move(recalled.timings);
}

}  // namespace opserve
