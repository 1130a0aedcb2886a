#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_RECENT_LOOKUPS_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_RECENT_LOOKUPS_H_

#include <chrono>
#include <cstdint>
#include <map>

#include "core/autotune/cache/tuning_cache.h"

namespace opserve {

// Sums the lookups of the last CacheStats::kRecentSeconds, in buckets of one second. Not
// thread-safe: TuningCache calls it under its lock.
class RecentLookups {
 public:
  void Add(const Lookups& lookups) {
    const int64_t now = Now();
    Accumulate(lookups, by_second_[now]);
    by_second_.erase(by_second_.begin(), by_second_.upper_bound(now - CacheStats::kRecentSeconds));
  }

  Lookups Sum() const {
    Lookups sum;
    for (auto next = by_second_.upper_bound(Now() - CacheStats::kRecentSeconds);
         next != by_second_.end(); ++next) {
      Accumulate(next->second, sum);
    }
    return sum;
  }

 private:
  static int64_t Now() {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
  }

  std::map<int64_t, Lookups> by_second_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_RECENT_LOOKUPS_H_
