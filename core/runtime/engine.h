#ifndef OPSERVE_CORE_RUNTIME_ENGINE_H_
#define OPSERVE_CORE_RUNTIME_ENGINE_H_

#include <atomic>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/autotune/rules/rule_book.h"
#include "core/compiler/explain.h"
#include "core/runtime/plan_stats.h"
#include "core/runtime/request.h"
#include "core/runtime/worker_pool.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {

class BackgroundTuner;
class HotShapes;
class Placement;
class PlanCache;
class Planner;
struct PlanOptions;

enum class TuningMode : uint8_t { kOff, kFrozen, kBackground, kBlocking };

std::string_view Name(TuningMode mode);

struct EngineConfig {
  TuningMode tuning = TuningMode::kBackground;
  CacheOptions cache;  // Whether it is read-only follows from `tuning`.
  std::vector<Rule> rules;
  // Background tuning's share of a busy device's time, and the memory that it may take.
  double tuning_share = 0.1;
  size_t tuning_memory = std::numeric_limits<size_t>::max();
  size_t warm_shapes = 8;  // Per model.
  int workers = 1;         // Per device.
  size_t max_queue = 128;  // Per device.
  int64_t max_loop_iterations = 1000000;
  size_t max_output_bytes = std::numeric_limits<size_t>::max();
};

struct TuningStats {
  size_t pending_problems = 0;  // Those that wait for background tuning.
  uint64_t discarded_samples = 0;
};

// Runs models. Thread-safe.
class Engine {
 public:
  struct Target {
    Device* device;
    Backend backend;
  };

  static absl::StatusOr<std::unique_ptr<Engine>> Start(const Platform& platform,
                                                       EngineConfig config);
  ~Engine();

  // Waits for a worker to plan and run. Only a model that a shared_ptr owns is tuned in the
  // background.
  absl::StatusOr<RunResult> Run(const Model& model, const NamedTensors& feeds,
                                const RunOptions& options, RunControl& control);

  // As Run, but it first measures what is missing, if the mode measures at all.
  absl::StatusOr<RunResult> Tune(const Model& model, const NamedTensors& feeds,
                                 const RunOptions& options, RunControl& control);

  // Takes a place in the queue for a run that starts later, with RunControl::admitted.
  absl::StatusOr<WorkerPool::Ticket> Admit(const Model& model, const RunOptions& options);

  // Notes the form of a run that succeeded, for the model's next Warm.
  void RecordShapes(const Model& model, const NamedTensors& feeds, const RunOptions& options);

  // Makes the plans of the model's hot shapes ready by running them on zeros, and returns how many
  // ran. It counts no lookup and waits for no measurement. Only a cancellation is an error.
  // A model that has none takes those of the handle `predecessor`, as Rehearse would.
  absl::StatusOr<size_t> Warm(const Model& model, RunControl& control,
                              const std::string& predecessor = "");

  // Makes the plans for these feeds ready on every worker, past a full queue too. It counts no
  // lookup, and measures only in blocking mode.
  absl::StatusOr<RunResult> Rehearse(const Model& model, const NamedTensors& feeds,
                                     const RunOptions& options, RunControl& control);

  // Lends `work` a worker of the device that `options` name, in its turn among the requests. The
  // context has no tuner.
  absl::Status Borrow(const RunOptions& options, RunControl& control,
                      absl::FunctionRef<absl::Status(const PlanContext&)> work);

  absl::StatusOr<Explanation> Explain(const Problem& problem, const RunOptions& options,
                                      RunControl& control);

  absl::StatusOr<Target> Resolve(const RunOptions& options) const;

  // Drops a model's plans. Runs that are using one finish on it.
  void Forget(const std::string& handle);

  // Frees some memory, by `first_resort` if that can, and returns false if there was none to free.
  // Background tuning gets none.
  bool FreeMemory(absl::FunctionRef<bool()> first_resort);

  const EngineConfig& config() const { return config_; }
  TuningCache& cache() { return cache_; }
  RuleBook& rules() { return rules_; }
  const RuleBook& rules() const { return rules_; }
  CacheStats cache_stats() const { return cache_.Stats(); }
  TuningStats tuning_stats() const;
  PlanStats plan_stats() const;
  WorkerPool::Load load() const;

 private:
  enum class Purpose : uint8_t { kRun, kTune, kWarm, kRehearse };
  class Call;

  Engine(const Platform& platform, EngineConfig config);

  absl::StatusOr<PlanOptions> PlanOptionsOf(const RunOptions& options) const;
  absl::StatusOr<RunResult> Serve(const Model& model, const NamedTensors& feeds,
                                  const RunOptions& options, Purpose purpose, RunControl& control);
  absl::StatusOr<RunResult> ServeOnEachWorker(const Model& model, const NamedTensors& feeds,
                                              const RunOptions& options, Purpose purpose,
                                              RunControl& control);

  const Platform& platform_;
  const EngineConfig config_;
  TuningCache cache_;
  RuleBook rules_;
  const std::unique_ptr<HotShapes> hot_shapes_;
  const std::unique_ptr<Placement> placement_;
  const std::unique_ptr<Planner> planner_;
  const std::unique_ptr<PlanCache> plans_;
  std::atomic<uint64_t> discarded_samples_ = 0;
  std::map<const Device*, std::unique_ptr<WorkerPool>> pools_;
  std::unique_ptr<BackgroundTuner> background_;  // In that mode alone.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_ENGINE_H_
