#ifndef OPSERVE_CORE_TUNING_TUNER_H_
#define OPSERVE_CORE_TUNING_TUNER_H_

#include <mutex>
#include <span>
#include <vector>

#include "core/tuning/profiler.h"
#include "core/tuning/tuning_cache.h"

namespace opserve {

struct Timings {
  std::vector<Measurement> measurements;  // As the candidates.
  Outcome outcome;
};

// Answers from the cache, and measures what is not in it. Thread-safe.
class Tuner {
 public:
  explicit Tuner(TuningCache& cache) : cache_(cache) {}

  absl::StatusOr<Timings> Time(const Problem& problem, std::span<const Candidate> candidates,
                               const ProfileContext& context);

 private:
  TuningCache& cache_;
  // One measurement at a time: they do not disturb each other, and none is made twice.
  std::timed_mutex measuring_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_TUNING_TUNER_H_
