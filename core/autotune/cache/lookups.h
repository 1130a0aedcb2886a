#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_LOOKUPS_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_LOOKUPS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace opserve {

// How one execution of a tunable op got its tactic.
enum class LookupOutcome : uint8_t {
  kHit,
  kNew,         // The problem had no entry.
  kPending,     // It is waiting to be measured, here or by another replica.
  kStale,       // Its entry lacked a tactic, or had it only for another library version.
  kBanned,      // Rules ban every tactic that its entry has.
  kEvicted,     // Its entry was dropped to keep the cache within its size.
  kCorrupt,     // Its stored entry was damaged.
  kOff,         // Tuning is off.
  kUnmeasured,  // There was not enough memory to measure.
};

inline constexpr std::array kMissReasons = {LookupOutcome::kNew,     LookupOutcome::kPending,
                                            LookupOutcome::kStale,   LookupOutcome::kBanned,
                                            LookupOutcome::kEvicted, LookupOutcome::kCorrupt,
                                            LookupOutcome::kOff,     LookupOutcome::kUnmeasured};

std::string_view Name(LookupOutcome outcome);

// The number of lookups with each outcome. A plain value, with no locking.
class LookupCounts {
 public:
  uint64_t& operator[](LookupOutcome outcome) { return counts_[static_cast<size_t>(outcome)]; }
  uint64_t operator[](LookupOutcome outcome) const { return counts_[static_cast<size_t>(outcome)]; }
  LookupCounts& operator+=(const LookupCounts& other);

  uint64_t hits() const { return (*this)[LookupOutcome::kHit]; }
  uint64_t misses() const;
  double hit_rate() const;  // 0 before the first lookup.

 private:
  std::array<uint64_t, kMissReasons.size() + 1> counts_{};
};

// Lookup counts by op family.
using Lookups = std::map<std::string, LookupCounts, std::less<>>;

void Accumulate(const Lookups& more, Lookups& sum);
LookupCounts Total(const Lookups& lookups);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_LOOKUPS_H_
