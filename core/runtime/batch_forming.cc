#include "core/runtime/batch_forming.h"

#include <algorithm>

#include "core/base/numbers.h"
#include "core/runtime/admission.h"

namespace opserve {
namespace {

// The most requests in a batch that the user has not asked for.
constexpr size_t kMaxMeasuredBatch = 256;

bool Offers(const Job& job, const BatchOffer& offer) {
  return job.state != Job::State::kPaused && job.demand.offer != nullptr &&
         job.demand.offer->Matches(offer);
}

BatchSelection Select(const std::vector<Job*>& jobs, const BatchOffer& offer) {
  std::vector<int64_t> sizes;
  for (const Job* const job : jobs) sizes.push_back(job->demand.offer->size);
  return SelectBatch(sizes, offer.max_size, offer.settings->preferred_batch_sizes);
}

}  // namespace

std::vector<Job*> ChooseFollowers(const RunQueue& queue, Job& leader, size_t max_bytes,
                                  int other_workers) {
  BatchOffer& offer = *leader.demand.offer;
  const bool by_user = offer.settings->enabled();
  std::vector<Job*> batch = {&leader};
  int64_t size = offer.size;
  queue.ForEachWaiting(leader.model, [&](RunQueue::Entry& entry) {
    Job& job = static_cast<Job&>(entry);
    // A job of a lower priority or a longer class would hold the others up.
    if (&job == &leader || !Offers(job, offer) || job.priority != leader.priority ||
        (!by_user && job.size_class != leader.size_class)) {
      return true;
    }
    batch.push_back(&job);
    size += job.demand.offer->size;
    return by_user ? size < offer.max_size : size < offer.max_size * (other_workers + 1);
  });
  offer.next_size = batch.size() > 1 ? batch[1]->demand.offer->size : 0;
  // Each part of a cohort would read all the weights again.
  if (offer.recurs)
    other_workers = std::min<int>(other_workers, (size - 1) / BatchOffer::kCheapUses);
  if (!by_user) {
    batch.resize(std::min(CeilDiv<size_t>(batch.size(), other_workers + 1), kMaxMeasuredBatch));
  }
  batch.resize(Select(batch, offer).requests);
  batch.erase(batch.begin());
  size_t bytes = leader.demand.bytes;
  const auto is_too_large = [&](const Job* job) {
    return (bytes += job->demand.bytes) > max_bytes;
  };
  batch.erase(std::ranges::find_if(batch, is_too_large), batch.end());
  return batch;
}

bool ShouldLetOthersCatchUp(const RunQueue& queue, const Job& job) {
  // Each of these holds the values that its earlier segments have computed.
  constexpr int kMaxAhead = 7;
  int ahead = 0;
  bool any_behind = false;
  queue.ForEachWaiting(job.model, [&](RunQueue::Entry& entry) {
    const Job& other = static_cast<Job&>(entry);
    if (other.priority != job.priority || other.state == Job::State::kPaused) return true;
    if (other.demand.offer != nullptr) ++ahead;
    any_behind |= other.demand.offer == nullptr;
    return ahead < kMaxAhead;
  });
  return any_behind && ahead < kMaxAhead;
}

absl::Status CheckBatchQueue(const RunQueue& queue, const std::vector<Job*>& delayed,
                             const Job& job) {
  const BatchOffer& offer = *job.demand.offer;
  const size_t limit = offer.settings->max_queue_size;
  if (limit == 0 || !offer.first_of_request) return absl::OkStatus();
  size_t waiting = std::ranges::count_if(delayed, [&](Job* other) {
    return other->model == job.model && *other->demand.offer->settings == *offer.settings;
  });
  queue.ForEachWaiting(job.model, [&](RunQueue::Entry& entry) {
    const Job& other = static_cast<Job&>(entry);
    const BatchOffer* const its = other.state == Job::State::kPaused ? nullptr : other.demand.offer;
    if (its != nullptr && its->first_of_request && *its->settings == *offer.settings) ++waiting;
    return waiting < limit;
  });
  if (waiting < limit) return absl::OkStatus();
  return QueueFull(absl::StrCat("the model's queue is full at ", limit,
                                " requests (max_queue_size of its batching)"));
}

std::vector<Job*> ReadyBatch(const std::vector<Job*>& delayed, const BatchOffer& offer,
                             Job::Clock::time_point now) {
  std::vector<Job*> batch;
  std::ranges::copy_if(delayed, std::back_inserter(batch),
                       [&](const Job* job) { return Offers(*job, offer); });
  if (batch.empty()) return batch;
  const auto [requests, complete] = Select(batch, offer);
  batch.resize(complete || now >= batch.front()->due ? requests : 0);
  return batch;
}

}  // namespace opserve
