#include "server/telemetry/model_metrics.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <utility>

namespace opserve {
namespace {

using Counts = ModelMetrics::Counts;

// In the order of CountsOf.
constexpr std::array<std::pair<const char*, const char*>, Counts().size()> kMetrics = {{
    {"model_cache_hits_total", "The model's executions of tunable ops whose tactic was cached."},
    {"model_cache_misses_total", "Those whose tactic was not."},
    {"model_compilations_total", "Times that one of its segments was compiled."},
    {"model_recompilations_total", "Those that were not the segment's first."},
    {"model_compile_seconds_total", "Time spent compiling it."},
    {"model_bindings_total", "Shapes that it was bound to."},
    {"model_bind_seconds_total", "Time spent binding it, and packing its weights."},
    {"model_rebuilds_total", "Times that it was rebuilt because it had been evicted."},
    {"model_tuning_seconds_total", "Time spent measuring for it."},
    {"model_plans_retuned_total",
     "Tuned plans that lost to the untuned one, and were measured again."},
    {"model_error_checks_total", "Requests under an error budget that were run again exactly."},
    {"model_budget_violations_total", "Those whose error was over the budget."},
}};

// These cannot be added up, so only a model with a series of its own has them.
struct Gauge {
  const char* name;
  const char* help;
  std::atomic<double> ModelStats::* value;
};
constexpr std::array<Gauge, 3> kGauges = {{
    {"model_before_tuning_seconds",
     "The measured time of its latest tuned plan's shapes, untuned or exact.",
     &ModelStats::seconds_before},
    {"model_after_tuning_seconds", "The measured time of that plan.", &ModelStats::seconds_after},
    {"model_observed_error", "The largest error that a check of a request has found.",
     &ModelStats::observed_error},
}};

Counts CountsOf(const ModelStats& stats) {
  const auto count = [](uint64_t value) { return static_cast<double>(value); };
  return {count(stats.hits),           count(stats.misses),       count(stats.compilations),
          count(stats.recompilations), stats.compile_seconds,     count(stats.bindings),
          stats.bind_seconds,          count(stats.rebuilds),     stats.tuning_seconds,
          count(stats.plans_retuned),  count(stats.error_checks), count(stats.budget_violations)};
}

void Accumulate(const Counts& more, Counts& sum) {
  std::ranges::transform(sum, more, sum.begin(), std::plus());
}

}  // namespace

Counts ModelMetrics::Sum::Total() {
  std::erase_if(members, [this](const std::shared_ptr<const ModelStats>& stats) {
    const bool is_last = stats.use_count() == 1;
    if (is_last) Accumulate(CountsOf(*stats), of_unloaded);
    return is_last;
  });
  Counts total = of_unloaded;
  for (const std::shared_ptr<const ModelStats>& stats : members)
    Accumulate(CountsOf(*stats), total);
  return total;
}

void ModelMetrics::Add(std::span<const LoadedModel> models, MetricsPage& page) {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Counts> series;
  std::map<std::string, const ModelStats*> named;
  for (const LoadedModel& loaded : models) {
    if (loaded.name.empty() || series.size() == kMaxNamedModels) {
      (loaded.name.empty() ? unnamed_ : other_).members.insert(loaded.model->stats());
    } else {
      series[loaded.name] = CountsOf(*loaded.model->stats());
      named[loaded.name] = loaded.model->stats().get();
    }
  }
  series["/unnamed"] = unnamed_.Total();
  if (const Counts others = other_.Total(); others != Counts()) series["/other"] = others;
  for (size_t i = 0; i < kMetrics.size(); ++i) {
    page.Metric(kMetrics[i].first, kMetrics[i].second);
    for (const auto& [model, values] : series) page.Sample(values[i], {{"model", model}});
  }
  page.Metric("model_tuning", "1 while one of its plans is being tuned.");
  std::map<std::string, bool> tuning = {{"/unnamed", false}};
  for (const LoadedModel& loaded : models) {
    const std::string series_name =
        loaded.name.empty() ? "/unnamed" : (named.contains(loaded.name) ? loaded.name : "/other");
    tuning[series_name] |= loaded.model->stats()->plans_in_tuning > 0;
  }
  for (const auto& [model, active] : tuning) page.Sample(active, {{"model", model}});
  for (const Gauge& gauge : kGauges) {
    page.Metric(gauge.name, gauge.help);
    for (const auto& [model, stats] : named)
      page.Sample((stats->*gauge.value).load(), {{"model", model}});
  }
}

}  // namespace opserve
