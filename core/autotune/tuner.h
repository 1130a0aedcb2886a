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
#include "core/kernel/device.h"
#include "core/autotune/backlog.h"
#include "core/autotune/cache/lookups.h"
#include "core/autotune/cache/measurement.h"
#include "core/autotune/nearest_shapes.h"

namespace opserve {

// A tactic, or any other way to do a piece of work.
struct Entrant {
  std::string id;
  std::string version;

  // Its measurement among these, or null.
  const Measurement* FindIn(std::span<const Measurement> measurements) const;
};

// A problem with the ways to solve it.
struct Contest {
  std::string text;  // Canonical: it names the cache's entry.
  std::string family;
  std::vector<Entrant> entrants;
  size_t bytes;  // About how much memory measuring takes.
  // Measures the entrants at these positions. An error says nothing about them.
  absl::FunctionRef<absl::StatusOr<std::vector<Measurement>>(std::span<const size_t>)> measure;
  std::vector<Entrant> banned;  // Those that rules keep out.
};

struct Timings {
  std::vector<std::optional<Measurement>> measurements;  // As the entrants.
  LookupOutcome outcome = LookupOutcome::kHit;                       // For the first run of the plan.
  LookupOutcome later = LookupOutcome::kHit;                         // For the runs after it.

  bool complete() const { return later == LookupOutcome::kHit; }
};

// What the tuners of one server share. Thread-safe.
struct TuningCommons {
  explicit TuningCommons(TuningCache& measured) : cache(measured), nearest(measured) {}

  TuningCache& cache;
  NearestShapes nearest;
  Backlog backlog;
  // Requests measure one at a time: they do not disturb each other, and measure nothing twice.
  std::timed_mutex measuring;
  std::atomic<uint64_t> failures = 0;  // Measurements that have excluded a tactic.
};

// What a plan relied on, and what it had to do without.
struct TuningNotes {
  std::vector<uint64_t> entries;  // The ids of those that were looked up.
  std::vector<std::shared_ptr<Backlog::Item>> awaited;
  size_t awaited_bytes = 0;  // The most memory that measuring one of them takes.
  bool short_of_memory = false;
};

// Answers the questions of one plan from the cache, and sees to what is missing there.
class Tuner {
 public:
  // What becomes of a problem that lacks measurements.
  enum class Policy : uint8_t {
    kIgnore,
    kDefer,          // It joins the backlog.
    kRefuse,         // The answer is ABORTED, so that the caller can move to where it may measure.
    kMeasure,        // If another request or replica is at it, the tuner waits for the result.
    kMeasureIfFree,  // If another replica is at it, it is deferred.
  };

  struct Options {
    Policy policy;
    size_t max_bytes = std::numeric_limits<size_t>::max();  // For one measurement.
    // Called before each measurement and while waiting. An error ends the work.
    std::function<absl::Status()> may_go_on;
  };

  Tuner(TuningCommons& commons, Options options)
      : commons_(commons), options_(std::move(options)) {}

  absl::StatusOr<Timings> Time(const Device& device, const Contest& contest);

  // False if Time would neither find nor make a measurement, whatever the entrants.
  bool CanTime(const Device& device, const std::string& text) const;

  // As NearestShapes::Find.
  std::vector<Measurement> Nearest(const Device& device, const std::string& family,
                                   const std::string& text);

  // Whether every answer so far was complete.
  bool settled() const { return settled_; }
  // The first error that Time has given.
  const absl::Status& status() const { return status_; }
  const TuningNotes& notes() const { return notes_; }

 private:
  Timings Recall(const Device& device, const Contest& contest) const;
  absl::Status Complete(const Device& device, const Contest& contest, Timings& timings);
  absl::Status MeasureInTurn(const Device& device, const Contest& contest, Timings& timings);
  absl::StatusOr<bool> TryToMeasure(const Device& device, const Contest& contest, Timings& timings);
  absl::Status Measure(const Device& device, const Contest& contest, Timings& timings);
  void Defer(const Device& device, const Contest& contest, Timings& timings);

  TuningCommons& commons_;
  const Options options_;
  TuningNotes notes_;
  bool settled_ = true;
  absl::Status status_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TUNER_H_
