#ifndef OPSERVE_CORE_AUTOTUNE_TUNER_H_
#define OPSERVE_CORE_AUTOTUNE_TUNER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/autotune/backlog.h"
#include "core/autotune/cache/lookups.h"
#include "core/autotune/cache/measurement.h"
#include "core/autotune/nearest_shapes.h"
#include "core/kernel/device.h"

namespace opserve {

// Identifies a candidate in the cache: a tactic, or an alternative for a whole plan. A measurement
// applies only to the version under which it was taken.
struct CandidateKey {
  std::string id;
  std::string version;

  // Returns this candidate's measurement, or null if there is none.
  const Measurement* FindIn(std::span<const Measurement> measurements) const;
};

// A problem, the candidates that compete to run it, and a way to measure them.
struct TuningTask {
  std::string text;  // The canonical text, which is the key of the cache entry.
  std::string family;
  std::vector<CandidateKey> candidates;
  size_t bytes;  // An estimate of the memory that measuring needs.
  // Measures the candidates at the given indices. A candidate's own failure goes into its
  // measurement, and an error means that nothing was learned.
  absl::FunctionRef<absl::StatusOr<std::vector<Measurement>>(std::span<const size_t>)> measure;
  std::vector<CandidateKey> banned;  // Candidates that rules exclude. They are never measured.
};

// The tuner's result for one task, and how it counts in the hit rate.
struct Timings {
  std::vector<std::optional<Measurement>> measurements;  // One for each candidate, if known.
  LookupOutcome outcome = LookupOutcome::kHit;           // For the first run of the plan.
  LookupOutcome later = LookupOutcome::kHit;             // For the runs after it.

  bool complete() const { return later == LookupOutcome::kHit; }
};

// The state that all tuners of one server share. Thread-safe.
struct SharedTuningState {
  explicit SharedTuningState(TuningCache& measured) : cache(measured), nearest(measured) {}

  TuningCache& cache;
  NearestShapes nearest;
  Backlog backlog;
  // Held while a request measures, so that requests neither disturb each other nor repeat work.
  std::timed_mutex measuring;
  std::atomic<uint64_t> failures = 0;  // The number of tasks in which a tactic failed.
};

// The cache entries that a plan depends on, and the measurements that it still lacks.
struct TuningDependencies {
  std::vector<uint64_t> entries;  // The ids of the entries that were looked up.
  // Holding these keeps the deferred problems in the backlog.
  std::vector<std::shared_ptr<Backlog::Item>> pending;
  size_t pending_bytes = 0;      // The most memory that measuring any one of them needs.
  bool short_of_memory = false;  // A measurement was skipped for lack of memory.
};

// Provides the timings for building one plan. It looks them up in the cache, and handles a miss
// according to its policy. Create one for each plan, and use it from one thread.
class Tuner {
 public:
  // What to do when some candidates of a problem have no measurement.
  enum class Policy : uint8_t {
    kIgnore,         // Return the incomplete timings.
    kDefer,          // Return them, and add the problem to the backlog.
    kRefuse,         // Fail with ABORTED, so that the caller can retry where it may measure.
    kMeasure,        // Measure, or wait for the request or replica that is measuring.
    kMeasureIfFree,  // Measure, or defer if another replica is measuring.
  };

  struct Options {
    Policy policy;
    size_t max_bytes = std::numeric_limits<size_t>::max();  // Memory for one task.
    // Called before and during each measurement, and while waiting. An error ends the work.
    std::function<absl::Status()> check_cancelled;
  };

  Tuner(SharedTuningState& tuning_state, Options options)
      : tuning_state_(tuning_state), options_(std::move(options)) {}

  // After one error, every later call returns that error.
  absl::StatusOr<Timings> Time(const Device& device, const TuningTask& task);

  // False if Time would neither find nor take any measurement of this problem.
  bool CanTime(const Device& device, const std::string& text) const;

  // See NearestShapes::Find.
  std::vector<Measurement> Nearest(const Device& device, const std::string& family,
                                   const std::string& text);

  // Whether every call of Time so far returned a measurement for every candidate.
  bool all_measured() const { return all_measured_; }
  // The first error that Time returned.
  const absl::Status& status() const { return status_; }
  const TuningDependencies& dependencies() const { return dependencies_; }

 private:
  Timings LookUp(const Device& device, const TuningTask& task) const;
  absl::Status HandleMiss(const Device& device, const TuningTask& task, Timings& timings);
  absl::Status MeasureExclusively(const Device& device, const TuningTask& task, Timings& timings);
  absl::StatusOr<bool> TryToMeasure(const Device& device, const TuningTask& task, Timings& timings);
  absl::Status Measure(const Device& device, const TuningTask& task, Timings& timings);
  void Defer(const Device& device, const TuningTask& task, Timings& timings);

  SharedTuningState& tuning_state_;
  const Options options_;
  TuningDependencies dependencies_;
  bool all_measured_ = true;
  absl::Status status_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TUNER_H_
