#ifndef OPSERVE_CORE_AUTOTUNE_TIMING_LOOKUP_H_
#define OPSERVE_CORE_AUTOTUNE_TIMING_LOOKUP_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autotune/backlog.h"
#include "core/autotune/cache/tuning_cache.h"
#include "core/autotune/shape_index.h"
#include "core/autotune/verdicts.h"

namespace opserve {

// Identifies a candidate in the cache: a tactic, or an alternative for a whole plan. A measurement
// applies only to the version under which it was taken.
struct CandidateKey {
  std::string id;
  std::string version;

  // Returns this candidate's measurement, or null if there is none.
  const Measurement* FindIn(std::span<const Measurement> measurements) const;
};

// Says why an entry lacks the measurement of one of the `candidates`. Rules exclude the `banned`.
LookupOutcome MissReason(const TuningCache::Entry& entry, std::span<const CandidateKey> candidates,
                         std::span<const CandidateKey> banned);

// How a problem fared in the cache when its plan was bound.
struct CacheLookup {
  LookupOutcome outcome = LookupOutcome::kHit;
  EntryId entry = 0;             // The problem's own entry, whether or not it exists.
  std::vector<EntryId> sources;  // The other entries that the choice rests on.
  uint64_t range = 0;            // For a miss: ShapeIndex::Result::range.
  size_t bytes_to_measure = 0;   // For a miss: an estimate of the memory that measuring needs.
  bool by_range = false;         // It is a hit on the entry of another shape.
  bool partial = false;          // It is a hit, but the tactics of libraries were left out.
  bool untimed = false;          // It is a hit, but the machine was too busy to time some tactics.

  bool can_be_measured() const {
    return outcome != LookupOutcome::kHit && outcome != LookupOutcome::kOff &&
           outcome != LookupOutcome::kUnmeasured;
  }
};

// The state that all tuning in one server shares. Thread-safe.
struct SharedTuningState {
  explicit SharedTuningState(TuningCache& measured)
      : cache(measured), shapes(measured), verdicts(measured) {}

  TuningCache& cache;
  ShapeIndex shapes;
  Verdicts verdicts;
  Backlog backlog;
  // Held while a request measures, so that requests neither disturb each other nor repeat work.
  std::timed_mutex measuring;
  std::atomic<uint64_t> failures = 0;  // The number of tasks in which a tactic failed.
};

// Reads timings for one plan, and never measures. It also remembers what a Tuner has just done for
// that plan, which a small cache may already have evicted. For use by one thread.
class TimingLookup {
 public:
  // The result of the Tuner's work on one entry.
  struct Attempt {
    LookupOutcome reason;                   // Why it was needed.
    std::vector<Measurement> measurements;  // All that the entry had afterwards.
    bool short_of_memory = false;
  };

  explicit TimingLookup(SharedTuningState& state) : state_(state) {}

  TuningCache::Entry Find(const std::string& device, const std::string& problem) const;

  // Returns `reason`, or kUnmeasured if the Tuner has found too little memory for the entry.
  LookupOutcome ReasonFor(EntryId id, LookupOutcome reason) const;

  void Remember(EntryId id, Attempt attempt);
  const Attempt* AttemptAt(EntryId id) const;

  SharedTuningState& state() const { return state_; }

 private:
  SharedTuningState& state_;
  absl::flat_hash_map<EntryId, Attempt> attempts_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TIMING_LOOKUP_H_
