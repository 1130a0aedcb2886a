#include "core/autotune/cache/lookups.h"

#include <numeric>

namespace opserve {

std::string_view Name(LookupOutcome outcome) {
  constexpr std::array<std::string_view, kMissReasons.size() + 1> kNames = {
      "hit", "new", "pending", "stale", "banned", "evicted", "corrupt", "off", "unmeasured"};
  return kNames[static_cast<size_t>(outcome)];
}

LookupCounts& LookupCounts::operator+=(const LookupCounts& other) {
  for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  return *this;
}

uint64_t LookupCounts::misses() const {
  return std::reduce(counts_.begin(), counts_.end()) - hits();
}

double LookupCounts::hit_rate() const {
  return hits() == 0 ? 0 : static_cast<double>(hits()) / static_cast<double>(hits() + misses());
}

void Accumulate(const Lookups& more, Lookups& sum) {
  for (const auto& [family, counts] : more) sum[family] += counts;
}

LookupCounts Total(const Lookups& lookups) {
  LookupCounts total;
  for (const auto& [family, counts] : lookups) total += counts;
  return total;
}

}  // namespace opserve
