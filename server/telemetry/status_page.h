#ifndef OPSERVE_SERVER_TELEMETRY_STATUS_PAGE_H_
#define OPSERVE_SERVER_TELEMETRY_STATUS_PAGE_H_

#include <prometheus/metric_family.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace opserve {

// The autotune cache's totals at even intervals, the latest last.
struct HitRateHistory {
  static constexpr std::chrono::seconds kInterval{5};
  static constexpr size_t kIntervals = 360;

  struct Totals {
    uint64_t hits = 0;
    uint64_t misses = 0;
  };

  void Add(uint64_t hits, uint64_t misses) {
    totals.push_back({hits, misses});
    if (totals.size() > kIntervals + 1) totals.pop_front();
  }

  std::deque<Totals> totals = {{}};
};

// A whole HTML page without scripts. It is made from the metrics, so it cannot show more than they
// do.
std::string RenderStatusPage(const std::vector<prometheus::MetricFamily>& metrics,
                             const HitRateHistory& history);

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_STATUS_PAGE_H_
