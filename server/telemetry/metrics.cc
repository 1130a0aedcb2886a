#include "server/telemetry/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/exceptions.h"
#include "core/base/periodic_task.h"
#include "core/base/version.h"
#include "server/memory/process_usage.h"
#include "server/models/sequence_table.h"
#include "server/telemetry/metrics_page.h"
#include "server/telemetry/model_metrics.h"
#include "server/telemetry/status_page.h"
#include "server/telemetry/triton_metrics.h"

namespace opserve {
namespace {

void AddCache(const CacheStats& stats, MetricsPage& page) {
  page.Metric("autotune_cache_hits_total", "Executions of tunable ops whose tactic was cached.");
  for (const auto& [family, counts] : stats.lookups)
    page.Sample(counts.hits(), {{"family", family}});
  page.Metric("autotune_cache_misses_total", "Executions of tunable ops whose tactic was not.");
  for (const auto& [family, counts] : stats.lookups) {
    for (const LookupOutcome reason : kMissReasons) {
      page.Sample(counts[reason], {{"family", family}, {"reason", std::string(Name(reason))}});
    }
  }
  page.Metric("autotune_cache_entries", "Problems with an entry for this server's devices.");
  for (const auto& [family, size] : stats.sizes) page.Sample(size, {{"family", family}});
  page.Metric("autotune_cache_hit_ratio", "Hits over lookups since the start.")
      .Sample(Total(stats.lookups).hit_rate());
  page.Metric("autotune_cache_recent_hit_ratio", "Hits over lookups in the last minute.")
      .Sample(Total(stats.recent).hit_rate());
  page.Metric("autotune_cache_bytes", "The size of all devices' entries.").Sample(stats.bytes);
  page.Metric("autotune_cache_limit_bytes", "--max-cache-size.").Sample(stats.max_bytes);
  page.Metric("autotune_cache_evictions_total", "Entries dropped for room.")
      .Sample(stats.evictions);
  page.Metric("autotune_store_errors_total", "Failed reads and writes of the cache's files.")
      .Sample(stats.store_errors);
  page.Metric("autotune_damaged_rows_total", "Stored rows that failed their checks.")
      .Sample(stats.damaged_rows);
}

void AddTuning(const CacheStats& stats, const TuningStats& tuning, MetricsPage& page) {
  page.Metric("autotune_measurements_total", "Tactics measured.").Sample(stats.measurements);
  page.Metric("autotune_failed_tactics_total", "Tactics excluded for failing or a wrong result.")
      .Sample(stats.failed_tactics);
  page.Metric("autotune_seconds_total", "Time spent measuring.").Sample(stats.tuning_seconds);
  page.Metric("autotune_saved_seconds_total", "Estimated time saved over the default tactics.")
      .Sample(stats.saved_seconds);
  page.Metric("autotune_pending_problems", "Problems that wait for background tuning.")
      .Sample(tuning.pending_problems);
  page.Metric("autotune_discarded_samples_total", "Samples that a request disturbed.")
      .Sample(tuning.discarded_samples);
}

void AddRules(const AlgorithmSelector& selector, MetricsPage& page) {
  const auto count = [&](Rule::Action action) {
    return std::ranges::count(selector.rules(), action, &Rule::action);
  };
  page.Metric("tactic_rules", "Rules in force.");
  page.Sample(count(Rule::Action::kBan), {{"action", "ban"}});
  page.Sample(count(Rule::Action::kPin), {{"action", "pin"}});
}

void AddSharing(const SharingStats& stats, MetricsPage& page) {
  if (!stats.enabled) return;
  page.Metric("shared_cache_connected", "1 while the shared store answers.")
      .Sample(stats.connected);
  page.Metric("shared_cache_errors_total", "Failed exchanges with it.").Sample(stats.errors);
  page.Metric("shared_cache_received_total", "Values from it that were news.")
      .Sample(stats.received);
  page.Metric("shared_cache_sent_total", "Values written to it.").Sample(stats.sent);
  page.Metric("shared_cache_rejected_total", "Values from it that failed validation.")
      .Sample(stats.rejected);
  page.Metric("shared_cache_leases_total", "Requests for the right to tune a problem.");
  page.Sample(stats.leases_won, {{"outcome", "won"}});
  page.Sample(stats.leases_lost, {{"outcome", "lost"}});
}

void AddPlans(const PlanStats& plans, MetricsPage& page) {
  page.Metric("plan_cache_entries", "Ready plans.").Sample(plans.entries);
  page.Metric("plan_cache_bytes", "Their size, with their packed weights.").Sample(plans.bytes);
  page.Metric("plan_cache_hits_total", "Runs that found their plan ready.").Sample(plans.hits);
  page.Metric("plan_cache_misses_total", "Plans built for a run or a warm start.")
      .Sample(plans.misses);
  page.Metric("plan_cache_swaps_total", "Plans that background tuning replaced.")
      .Sample(plans.swaps);
  page.Metric("plan_cache_evictions_total", "Plans dropped for room.").Sample(plans.evictions);
  page.Metric("spilled_weight_bytes", "Originals of packed weights that are in --spill-dir.")
      .Sample(plans.spilled_bytes);
}

void AddRuns(const RunMetrics::ByModel& runs, MetricsPage& page) {
  page.Metric("runs_total", "Finished runs, through any protocol.");
  for (const auto& [model, series] : runs) {
    for (const auto& [code, count] : series.outcomes) {
      page.Sample(count, {{"model", model}, {"code", absl::StatusCodeToString(code)}});
    }
  }
  const auto add = [&](std::string_view name, std::string help, auto histogram) {
    page.Metric(name, std::move(help));
    for (const auto& [model, series] : runs) page.Sample(series.*histogram, {{"model", model}});
  };
  using Series = RunMetrics::Series;
  add("run_seconds", "A run's time from decoded inputs to outputs.", &Series::total);
  add("run_queue_seconds", "Its wait for a batch and a worker.", &Series::queue);
  add("run_compute_seconds", "Its time on the worker.", &Series::compute);
  add("batch_rows", "The rows of each batch, or its requests if the model has no batch axis.",
      &Series::batch_rows);
}

void AddAccess(const AccessControl& access, MetricsPage& page) {
  if (access.tls == nullptr && access.tokens == nullptr) return;
  page.Metric("credentials_in_force", "0 while their files are broken and older ones are used.");
  if (access.tokens != nullptr) page.Sample(access.tokens->in_force(), {{"kind", "tokens"}});
  if (access.tls == nullptr) return;
  page.Sample(access.tls->in_force(), {{"kind", "tls"}});
  page.Metric("certificate_expiry_timestamp_seconds", "When the server's certificate expires.")
      .Sample(access.tls->expiry());
}

void AddProcess(MetricsPage& page) {
  const ProcessUsage usage = ReadProcessUsage();
  page.Metric("process_resident_memory_bytes", "All the RAM that the process holds.")
      .Sample(usage.resident_bytes);
  page.Metric("process_cpu_seconds_total", "Its CPU time.").Sample(usage.cpu_seconds);
  page.Metric("process_threads", "Its threads.").Sample(usage.threads);
  page.Metric("process_open_fds", "Its open files and connections.").Sample(usage.open_files);
  page.Metric("build_info", "1, with the release as a label.")
      .Sample(1, {{"version", std::string(Version())}});
}

void AddDevices(const Platform& platform, MetricsPage& page) {
  page.Metric("device_memory_bytes", "The memory of each device, with its description as a label.");
  for (const std::unique_ptr<Device>& device : platform.devices()) {
    const DeviceInfo& info = device->info();
    page.Sample(info.memory_bytes, {{"device", info.name()}, {"description", info.description}});
  }
}

}  // namespace

class Metrics::Collector {
 public:
  explicit Collector(MetricSources sources)
      : sources_(sources),
        sampler_(RepeatEvery(HitRateHistory::kInterval, [this](const std::stop_token&) {
          CatchExceptions([this] {
            Record();
            return absl::OkStatus();
          }).IgnoreError();
        })) {}

  HitRateHistory history() {
    const std::scoped_lock lock(mutex_);
    return history_;
  }

  std::vector<prometheus::MetricFamily> Collect() {
    MetricsPage page;
    const Engine& engine = sources_.engine;
    const CacheStats stats = engine.cache_stats();
    AddCache(stats, page);
    AddTuning(stats, engine.tuning_stats(), page);
    AddRules(*engine.rules().selector(), page);
    AddSharing(stats.sharing, page);
    AddPlans(engine.plan_stats(), page);
    page.Metric("requests_total", "Finished calls.");
    for (const auto& [key, count] : sources_.requests.Snapshot()) {
      page.Sample(count, {{"method", std::string(key.first)},
                          {"code", absl::StatusCodeToString(key.second)}});
    }
    const WorkerPool::Load load = engine.load();
    page.Metric("requests_queued", "Requests that wait to be read or for a worker.")
        .Sample(load.queued + sources_.reads.waiting());
    page.Metric("requests_running", "Requests on a worker.").Sample(load.running);
    const std::vector<LoadedModel> models = sources_.models.List();
    page.Metric("models_loaded", "Loaded models.").Sample(models.size());
    model_metrics_.Add(models, page);
    const SequenceTable::Totals open = sources_.sequences.totals();
    page.Metric("sequences_open", "Sequences that are open.").Sample(open.sequences);
    page.Metric("sequence_state_bytes", "The memory of their state, on any device.")
        .Sample(open.bytes);
    page.Metric("memory_used_bytes", "Host memory that counts toward --max-memory.")
        .Sample(sources_.platform.allocator().used_bytes());
    page.Metric("memory_limit_bytes", "--max-memory.")
        .Sample(sources_.platform.allocator().limit_bytes());
    const auto is_loaded = [&](const std::string& name) { return sources_.models.Find(name).ok(); };
    AddRuns(sources_.runs.Collect(is_loaded), page);
    AddAccess(sources_.access, page);
    AddDevices(sources_.platform, page);
    AddTritonMetrics(sources_.models, page);
    AddProcess(page);
    return std::move(page).Finish();
  }

 private:
  void Record() {
    const LookupCounts total = Total(sources_.engine.cache_stats().lookups);
    const std::scoped_lock lock(mutex_);
    history_.Add(total.hits(), total.misses());
  }

  MetricSources sources_;
  ModelMetrics model_metrics_;
  std::mutex mutex_;
  HitRateHistory history_;
  std::jthread sampler_;
};

Metrics::Metrics(MetricSources sources) : collector_(std::make_unique<Collector>(sources)) {}

Metrics::~Metrics() = default;

std::string Metrics::Text() {
  return prometheus::TextSerializer().Serialize(collector_->Collect());
}

std::string Metrics::StatusPage() {
  return RenderStatusPage(collector_->Collect(), collector_->history());
}

}  // namespace opserve
