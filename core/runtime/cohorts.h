#ifndef OPSERVE_CORE_RUNTIME_COHORTS_H_
#define OPSERVE_CORE_RUNTIME_COHORTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/runtime/job.h"

namespace opserve {

// Keeps recurring runs of one segment in step. Their callers come back one by one after a batch.
// If the first of them started at once, it would read all the weights for itself alone, and the
// callers would stay split over several batches. So a run waits while others are expected. The
// caller holds the pool's lock.
class Cohorts {
 public:
  using Clock = Job::Clock;

  // Notes that a caller has come, and returns how long its job waits at most.
  Clock::time_point Arrive(const Job& job, const std::vector<Job*>& running, Clock::time_point now);

  // Notes that a caller has its answer, from a run that took this long.
  void Depart(const BatchOffer& offer, Clock::duration run, Clock::time_point now);

  // Returns the `delayed` jobs of the offer's cohort, or none if they should go on waiting.
  std::vector<Job*> Ready(const std::vector<Job*>& delayed, const std::vector<Job*>& running,
                          const BatchOffer& offer, Clock::time_point now) const;

 private:
  struct Away {
    int64_t callers = 0;
    Clock::time_point until;  // After this they are no longer expected.
  };

  absl::flat_hash_map<std::string, Away> away_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_COHORTS_H_
