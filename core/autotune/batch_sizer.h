#ifndef OPSERVE_CORE_AUTOTUNE_BATCH_SIZER_H_
#define OPSERVE_CORE_AUTOTUNE_BATCH_SIZER_H_

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "core/autotune/cache/tuning_cache.h"

namespace opserve {

// Chooses how large the batches of one compiled graph may be, in uses of each weight. It tries each
// limit in turn on the batches that requests form anyway, and stores what a use costs under each in
// the autotune cache. Thread-safe.
class BatchSizer {
 public:
  static constexpr std::string_view kFamily = "batch";
  // The first turns batching off.
  static constexpr std::array<int64_t, 4> kLimits = {1, 128, 256, 512};
  static constexpr int64_t kDefaultLimit = 256;

  // Names the cache entry.
  struct Key {
    const std::string& device;
    std::string_view graph;  // Any text that tells this graph from others.
  };

  // The limit for the next batch: the best, the default, or else one that is being measured.
  int64_t Limit(const TuningCache& cache, const Key& key);

  // Records a run under `limit` for which other requests were waiting. `seconds` are the processor
  // time of all its threads.
  void Record(TuningCache& cache, const Key& key, int64_t limit, int64_t uses, double seconds);

 private:
  struct Sample {
    double seconds = 0;
    int64_t uses = 0;
    int runs = 0;
  };

  std::mutex mutex_;
  std::optional<uint64_t> cache_generation_;
  std::optional<int64_t> best_;
  int warm_up_runs_ = 0;
  std::array<Sample, kLimits.size()> samples_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_BATCH_SIZER_H_
