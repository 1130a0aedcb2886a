#ifndef OPSERVE_CORE_RUNTIME_ENGINE_H_
#define OPSERVE_CORE_RUNTIME_ENGINE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "core/autotune/cache/tuning_cache.h"
#include "core/autotune/rules/active_rules.h"
#include "core/base/lru_cache.h"
#include "core/compiler/explain.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/request.h"
#include "core/runtime/worker_pool.h"

namespace opserve {

class BackgroundTuner;
class BudgetChoices;
class ErrorMonitor;
class HotShapes;
class Placement;
class Planner;
class Verdicts;
struct ExecutionOptions;
struct VariantSpec;

// What happens to a problem that has no measurements. docs/autotuning.md describes the modes.
enum class TuningMode : uint8_t { kOff, kFrozen, kBackground, kBlocking };

std::string_view Name(TuningMode mode);

inline bool Measures(TuningMode mode) {
  return mode == TuningMode::kBackground || mode == TuningMode::kBlocking;
}

struct EngineConfig {
  TuningMode tuning = TuningMode::kBackground;
  CacheOptions cache;  // Its `read_only` is ignored, and derived from `tuning`.
  std::vector<Rule> rules;
  // Background tuning's share of a busy device's time, and the cores and memory that it may take.
  double tuning_share = 0.1;
  double tuning_cores = 0.2;
  size_t tuning_memory = std::numeric_limits<size_t>::max();
  // Where the originals of packed weights go. If it is empty they stay in memory.
  std::filesystem::path spill_folder;
  size_t warm_shapes = 8;  // Per model.
  WorkerPool::Options host_pool;
  WorkerPool::Options device_pools;  // For each device but the CPU.
  int64_t max_loop_iterations = 1000000;
  size_t max_output_bytes = std::numeric_limits<size_t>::max();
};

struct TuningStats {
  size_t pending_problems = 0;  // The problems that wait for background tuning.
  uint64_t discarded_samples = 0;
};

// The entry point of the runtime. It finds or builds a model's plans, and runs them when the
// device's pool gives the request its turn. It owns the plan cache and the autotune cache.
// Thread-safe.
class Engine {
 public:
  struct Target {
    Device* device;
    Backend backend;
  };

  static absl::StatusOr<std::unique_ptr<Engine>> Start(const Platform& platform,
                                                       EngineConfig config);
  ~Engine();

  // Plans and runs the request on the calling thread. A model is tuned in the background only
  // if a shared_ptr owns it.
  absl::StatusOr<RunResult> Run(const Model& model, const NamedTensors& feeds,
                                const RunOptions& options, RunControl& control,
                                const Scheduling& scheduling = {});

  // Like Run, but first takes the missing measurements, if the tuning mode allows measuring.
  absl::StatusOr<RunResult> Tune(const Model& model, const NamedTensors& feeds,
                                 const RunOptions& options, RunControl& control);

  // Tunes for each sample. With an error budget, it also chooses how the model computes within
  // that, if the tuning mode allows measuring.
  absl::StatusOr<TuneReport> TuneOnSamples(const Model& model,
                                           std::span<const NamedTensors> samples,
                                           const RunOptions& options, RunControl& control);

  // Records the input shapes and options of a successful run, for the model's next WarmStart.
  void RecordShapes(const Model& model, const NamedTensors& feeds, const RunOptions& options);

  // Builds the plans for the model's most used shapes by running them on zeros, and returns how
  // many ran. It counts no lookup and waits for no measurement. Only a cancellation is an error.
  // `predecessor` is the handle of a model that this one replaces. If it is given, its shapes stand
  // in when the model has none, and each shape runs as in WarmUpPlans.
  absl::StatusOr<size_t> WarmStart(const Model& model, RunControl& control,
                                   const std::string& predecessor = "");

  // Builds the plans for these feeds and runs them once, even if the queue is full.
  // It counts no lookup, and measures only in blocking mode.
  absl::StatusOr<RunResult> WarmUpPlans(const Model& model, const NamedTensors& feeds,
                                        const RunOptions& options, RunControl& control);

  // Queues `work` like a request, and calls it with the threads that a lone request has on the
  // device that `options` name. The context has no timings.
  absl::Status RunOnWorker(const RunOptions& options, RunControl& control,
                           absl::FunctionRef<absl::Status(const CompileContext&)> work);

  // Says which tactic would run the problem and why, without measuring.
  absl::StatusOr<Explanation> Explain(const Problem& problem, const RunOptions& options,
                                      RunControl& control);

  // Finds the device and backend that `options` name.
  absl::StatusOr<Target> Resolve(const RunOptions& options) const;

  // Returns a model that shares the weights of `model`, and gives the spec's outputs. The latest
  // variants are kept, with their plans, until Forget.
  absl::StatusOr<std::shared_ptr<const Model>> VariantOf(const Model& model,
                                                         const VariantSpec& spec);

  // Drops a model's plans. Runs that are using one finish on it.
  void Forget(const std::string& handle);

  // Frees some memory: by calling `try_first`, else by dropping idle arenas or samples, else by
  // evicting a plan, else by interrupting background tuning. Returns false if nothing was freed. It
  // frees nothing when the background tuner itself is short of memory.
  bool FreeMemory(absl::FunctionRef<bool()> try_first);

  const EngineConfig& config() const { return config_; }
  TuningCache& cache() { return cache_; }
  Verdicts& verdicts();
  ActiveRules& rules() { return rules_; }
  const ActiveRules& rules() const { return rules_; }
  CacheStats cache_stats() const { return cache_.Stats(); }
  TuningStats tuning_stats() const;
  PlanStats plan_stats() const;
  WorkerPool::Load load() const;
  // How many requests the device computes at once, at most.
  int workers(const Device& device) const { return pools_.at(&device)->workers(); }

 private:
  Engine(const Platform& platform, EngineConfig config);

  void ForgetPlans(const std::string& handle);
  absl::StatusOr<PlanOptions> PlanOptionsOf(const RunOptions& options) const;
  // Fills in `execution.plan` and `execution.profile` from `options`.
  absl::StatusOr<RunResult> Serve(const Model& model, const NamedTensors& feeds,
                                  const RunOptions& options, ExecutionOptions execution,
                                  RunControl& control, const Scheduling& scheduling = {});
  absl::Status Calibrate(const Model& model, std::span<const NamedTensors> samples,
                         const RunOptions& options, RunControl& control);
  absl::StatusOr<RunResult> WarmUp(const Model& model, const NamedTensors& feeds,
                                   const RunOptions& options, bool measure_first,
                                   RunControl& control);

  const Platform& platform_;
  const EngineConfig config_;
  TuningCache cache_;
  ActiveRules rules_;
  const std::unique_ptr<HotShapes> hot_shapes_;
  const std::unique_ptr<BudgetChoices> budget_choices_;
  const std::unique_ptr<Placement> placement_;
  const std::unique_ptr<Planner> planner_;
  const std::unique_ptr<PlanCache> plans_;
  LruCache<const Model> variants_;  // Each drops its plans when it ends.
  std::atomic<uint64_t> discarded_samples_ = 0;
  WorkerPools pools_;
  std::unique_ptr<BackgroundTuner> background_;  // Null unless tuning is in the background.
  std::unique_ptr<ErrorMonitor> error_monitor_;
  std::jthread spiller_;
  std::jthread arena_trimmer_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_ENGINE_H_
