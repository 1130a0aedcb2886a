#include "server/telemetry/triton_metrics.h"

#include <cmath>
#include <ranges>

#include "server/models/model_config.h"
#include "server/models/served_models.h"
#include "server/telemetry/run_metrics.h"

namespace opserve {

void AddTritonMetrics(const ModelTable& models, MetricsPage& page) {
  using Totals = ModelStatistics::Totals;
  std::vector<std::pair<MetricsPage::Labels, Totals>> versions;
  for (const LoadedModel& loaded : ListServed(models)) {
    if (versions.size() == kMaxNamedModels) break;
    versions.emplace_back(MetricsPage::Labels{{"model", std::string(BaseName(loaded))},
                                              {"version", absl::StrCat(ServedVersion(loaded))}},
                          loaded.config->statistics->totals());
  }
  const auto add = [&](std::string_view name, const char* help, const auto& value_of) {
    page.ForeignCounter(absl::StrCat("nv_inference_", name), help);
    for (auto [labels, totals] : versions) {
      if (name == "request_failure") labels.insert(labels.begin() + 1, {"reason", "OTHER"});
      page.Sample(value_of(totals), std::move(labels));
    }
  };
  const auto microseconds = [](double Totals::* seconds) {
    return [seconds](const Totals& x) { return std::round(x.*seconds * 1e6); };
  };
  add("request_success", "Requests that succeeded.",
      [](const Totals& x) { return x.success.count; });
  add("request_failure", "Requests that failed.", [](const Totals& x) { return x.failure.count; });
  add("count", "The rows of the requests that succeeded.", [](const Totals& x) { return x.rows; });
  add("exec_count", "Runs of the model; a batch is one.", [](const Totals& x) {
    uint64_t count = 0;
    for (const auto& runs : std::views::values(x.runs)) count += runs.count;
    return count;
  });
  add("request_duration_us", "The time of the requests that succeeded.",
      [](const Totals& x) { return std::round(x.success.seconds * 1e6); });
  add("queue_duration_us", "Their wait for a batch and a worker.",
      microseconds(&Totals::queue_seconds));
  add("compute_input_duration_us", "The decoding of their inputs.",
      microseconds(&Totals::decode_seconds));
  add("compute_infer_duration_us", "Their time on a worker.",
      microseconds(&Totals::compute_seconds));
  add("compute_output_duration_us", "The encoding of their outputs.",
      microseconds(&Totals::encode_seconds));
}

}  // namespace opserve
