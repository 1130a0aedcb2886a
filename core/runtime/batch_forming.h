#ifndef OPSERVE_CORE_RUNTIME_BATCH_FORMING_H_
#define OPSERVE_CORE_RUNTIME_BATCH_FORMING_H_

#include <cstddef>
#include <vector>

#include "core/runtime/job.h"

// Chooses the waiting jobs that run together. The caller holds the pool's lock.

namespace opserve {

// Returns the queued jobs that join `leader`'s batch, and sets its offer's `next_size`. The batch
// needs at most `max_bytes`, and leaves enough jobs for the `other_workers` that are free.
std::vector<Job*> ChooseFollowers(const RunQueue& queue, Job& leader, size_t max_bytes,
                                  int other_workers);

// Whether a job that has reached a plan should queue again, so that other requests for its model
// can reach the same plan. Otherwise the segments after an eager op would never be batched.
bool ShouldLetOthersCatchUp(const RunQueue& queue, const Job& job);

// Returns QueueFull if as many jobs as the user's settings allow already wait with a matching
// offer.
absl::Status CheckBatchQueue(const RunQueue& queue, const std::vector<Job*>& delayed,
                             const Job& job);

// Returns the oldest `delayed` jobs that match `offer`, if they are a complete batch or have waited
// long enough.
std::vector<Job*> ReadyBatch(const std::vector<Job*>& delayed, const BatchOffer& offer,
                             Job::Clock::time_point now);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_BATCH_FORMING_H_
