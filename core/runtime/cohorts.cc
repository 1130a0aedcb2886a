#include "core/runtime/cohorts.h"

#include <algorithm>

namespace opserve {
namespace {

// How many of its own runs a job waits for a batch that is running, and for its callers.
constexpr double kMaxRunsWaited = 4;

bool Belongs(const Job* job, const BatchOffer& offer) {
  const BatchOffer* const own = job->demand.offer;
  return own != nullptr && own->recurs && own->Matches(offer);
}

bool AnyBelongs(const std::vector<Job*>& jobs, const BatchOffer& offer) {
  return std::ranges::any_of(jobs, [&](const Job* job) { return Belongs(job, offer); });
}

}  // namespace

Cohorts::Clock::time_point Cohorts::Arrive(const Job& job, const std::vector<Job*>& running,
                                           Clock::time_point now) {
  Clock::time_point due = now;
  if (const auto found = away_.find(job.demand.offer->key); found != away_.end()) {
    due = std::max(due, found->second.until);
    if (--found->second.callers == 0) away_.erase(found);
  }
  if (!AnyBelongs(running, *job.demand.offer)) return due;
  const std::chrono::duration<double> most(kMaxRunsWaited * job.demand.seconds);
  return std::max(due, now + std::chrono::duration_cast<Clock::duration>(most));
}

void Cohorts::Depart(const BatchOffer& offer, Clock::duration run, Clock::time_point now) {
  absl::erase_if(away_, [now](const auto& entry) { return entry.second.until < now; });
  Away& away = away_[offer.key];
  away = {away.callers + 1, now + run};
}

std::vector<Job*> Cohorts::Ready(const std::vector<Job*>& delayed, const std::vector<Job*>& running,
                                 const BatchOffer& offer, Clock::time_point now) const {
  const auto away = away_.find(offer.key);
  bool waits = AnyBelongs(running, offer) || (away != away_.end() && now < away->second.until);
  std::vector<Job*> cohort;
  int64_t uses = 0;
  for (Job* const job : delayed) {
    if (!Belongs(job, offer)) continue;
    cohort.push_back(job);
    uses += job->demand.offer->size;
    waits = waits && now < job->due && uses < BatchOffer::kCheapUses;
  }
  if (waits) cohort.clear();
  return cohort;
}

}  // namespace opserve
