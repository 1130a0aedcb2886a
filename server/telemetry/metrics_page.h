#ifndef OPSERVE_SERVER_TELEMETRY_METRICS_PAGE_H_
#define OPSERVE_SERVER_TELEMETRY_METRICS_PAGE_H_

#include <prometheus/metric_family.h>

#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/telemetry/run_metrics.h"

namespace opserve {

// Collects the metrics of one scrape, on the thread that serves it.
class MetricsPage {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Starts a metric, which is a counter if its name ends in "_total".
  MetricsPage& Metric(std::string_view name, std::string help) {
    families_.push_back({absl::StrCat("opserve_", name), std::move(help),
                         name.ends_with("_total") ? prometheus::MetricType::Counter
                                                  : prometheus::MetricType::Gauge});
    return *this;
  }

  // Starts a counter that has another program's name.
  void ForeignCounter(std::string name, std::string help) {
    families_.push_back({std::move(name), std::move(help), prometheus::MetricType::Counter});
  }

  template <typename Number>
  void Sample(Number value, Labels labels = {}) {
    prometheus::ClientMetric& sample = families_.back().metric.emplace_back();
    sample.label = std::move(labels);
    sample.counter.value = sample.gauge.value = static_cast<double>(value);
  }

  void Sample(const Histogram& histogram, Labels labels) {
    families_.back().type = prometheus::MetricType::Histogram;
    prometheus::ClientMetric& sample = families_.back().metric.emplace_back();
    sample.label = std::move(labels);
    sample.histogram.sample_sum = histogram.sum;
    for (size_t i = 0; i < histogram.counts.size(); ++i) {
      sample.histogram.sample_count += histogram.counts[i];
      sample.histogram.bucket.push_back(
          {sample.histogram.sample_count, i < histogram.bounds.size()
                                              ? histogram.bounds[i]
                                              : std::numeric_limits<double>::infinity()});
    }
  }

  std::vector<prometheus::MetricFamily> Finish() && { return std::move(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_METRICS_PAGE_H_
