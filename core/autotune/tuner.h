#ifndef OPSERVE_CORE_AUTOTUNE_TUNER_H_
#define OPSERVE_CORE_AUTOTUNE_TUNER_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/autotune/timing_lookup.h"
#include "core/kernel/device.h"

namespace opserve {

// A problem, the candidates that compete to run it, and a way to measure them.
struct TuningTask {
  std::string text;  // The canonical text, which is the key of the cache entry.
  std::string family;
  std::vector<CandidateKey> candidates;
  size_t bytes;  // An estimate of the memory that measuring needs.
  // Measures the candidates at the given indices. A candidate's own failure goes into its
  // measurement, and an error means that nothing was learned.
  absl::FunctionRef<absl::StatusOr<std::vector<Measurement>>(std::span<const size_t>)> measure;
  LookupOutcome reason = LookupOutcome::kNew;  // Why the lookup missed.
};

// Records that the device was lost while a tactic ran. The cause may be the hardware or another
// request, so the first loss is stored under a version that no library has, where it excludes
// nothing. A second loss excludes the tactic, so that it cannot restart the server forever.
void RecordDeviceLoss(CacheRow row, TuningCache& cache);

// Takes the measurements that a cache entry lacks, and stores them. For use by one thread.
class Tuner {
 public:
  enum class Outcome : uint8_t {
    kComplete,       // The entry now has every candidate, whoever measured them.
    kLeased,         // Another replica is measuring the problem.
    kShortOfMemory,  // Measuring needs more memory than running, so the plan may still work.
  };

  struct Options {
    // Whether a request waits for the result. It then takes turns with other such requests, and
    // waits for another replica's lease, so the outcome is never kLeased.
    bool blocking = true;
    size_t max_bytes = std::numeric_limits<size_t>::max();  // Memory for one task.
    // Called before and during each measurement, and while waiting. An error ends the work.
    std::function<absl::Status()> check_cancelled;
  };

  Tuner(TimingLookup& timings, Options options) : timings_(timings), options_(std::move(options)) {}

  absl::StatusOr<Outcome> Complete(const Device& device, const TuningTask& task);

  // The time that its measurements have taken, without the pauses in `check_cancelled`.
  double seconds() const { return seconds_; }

 private:
  std::vector<size_t> Missing(const Device& device, const TuningTask& task) const;
  absl::StatusOr<Outcome> TryToComplete(const Device& device, const TuningTask& task);
  absl::Status Measure(const Device& device, const TuningTask& task,
                       std::span<const size_t> missing);

  TimingLookup& timings_;
  const Options options_;
  double seconds_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TUNER_H_
