#include "core/runtime/engine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/stopwatch.h"
#include "core/ops/reorder.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/execution.h"
#include "core/runtime/hot_shapes.h"
#include "core/runtime/placement.h"
#include "core/runtime/time_slicer.h"
#include "core/runtime/weight_spiller.h"

namespace opserve {
namespace {

using State = Execution::State;

// The plans and compiled graphs of one model may take this much, or a 32nd of --max-memory.
constexpr size_t kPlanBytesPerModel = size_t{64} << 20;

bool Measures(TuningMode mode) {
  return mode == TuningMode::kBackground || mode == TuningMode::kBlocking;
}

CacheOptions CacheOptionsOf(const EngineConfig& config) {
  CacheOptions options = config.cache;
  options.read_only = !Measures(config.tuning);
  return options;
}

Strings FingerprintsOf(const Platform& platform) {
  Strings fingerprints;
  for (const auto& device : platform.devices()) fingerprints.push_back(device->info().fingerprint);
  return fingerprints;
}

uint64_t FlowOf(const Model& model) { return absl::HashOf(model.handle()); }

}  // namespace

std::string_view Name(TuningMode mode) {
  constexpr std::array<std::string_view, 4> kNames = {"off", "frozen", "background", "blocking"};
  return kNames[static_cast<size_t>(mode)];
}

// Runs one admitted request, and decides which thread builds its plans.
class Engine::Call {
 public:
  Call(Engine& engine, const Model& model, Scope& scope, RunControl& control, Device& device)
      : engine_(engine),
        device_(device),
        pool_(*engine.pools_.at(&device)),
        model_(model),
        scope_(scope),
        control_(control) {}

  absl::Status Run(ExecutionOptions options) {
    bool unverified = false;
    absl::Status status = Attempt(options, unverified);
    // An unverified tactic may have failed. Measuring verifies the tactics and finds one that
    // works.
    if (absl::IsInternal(status) && unverified && !options.warm_up &&
        Measures(engine_.config_.tuning) && device_.Health().ok()) {
      options.measure_first = options.exact = true;
      status = Attempt(options, unverified);
    }
    return status;
  }

  RunResult& result() { return result_; }

 private:
  absl::Status Attempt(const ExecutionOptions& options, bool& unverified) {
    const EngineConfig& config = engine_.config_;
    result_ = {.device = device_.info().name(), .queue_seconds = result_.queue_seconds};
    Execution execution(
        {engine_.platform_.allocator(), *engine_.planner_, *engine_.plans_,
         engine_.background_.get(), config.max_loop_iterations, config.max_output_bytes},
        options, model_, scope_, result_);
    absl::StatusOr<State> state = State::kNeedsOwnThread;
    if (!options.warm_up) state = ContinueOnWorker(execution);
    if (state.ok() && *state == State::kNeedsOwnThread) {
      state = ContinueOnCallingThread(execution, options.measure_first);
    }
    unverified = execution.unverified();
    return state.status();
  }

  // Plans and runs as a single job on a worker.
  absl::StatusOr<State> ContinueOnWorker(Execution& execution) {
    const Stopwatch watch;
    State state = State::kFinished;
    const auto work = [&](Worker& worker) -> absl::Status {
      result_.queue_seconds = watch.seconds();
      ABSL_ASSIGN_OR_RETURN(
          state, Continue(execution, {worker, control_.cancellation, control_.progress}));
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(pool_.Execute(work, control_.cancellation, control_.poll, FlowOf(model_)));
    return state;
  }

  // Plans on the calling thread, and queues a job for each timed sample and each segment.
  absl::StatusOr<State> ContinueOnCallingThread(Execution& execution, bool measures) {
    WorkerPool::Ticket suspension;
    if (measures && engine_.background_ != nullptr) suspension = engine_.background_->Suspend();
    TimeSlicer slicer(pool_, TimeSlicer::Priority::kRequest, control_.cancellation, control_.poll,
                      engine_.discarded_samples_);
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker,
                          Worker::Create(engine_.platform_, device_));
    return Continue(execution, {*worker, control_.cancellation, control_.progress, &slicer});
  }

  absl::StatusOr<State> Continue(Execution& execution, const PlanningContext& planning) {
    const Stopwatch watch;
    absl::StatusOr<State> state = execution.Continue(planning);
    result_.compute_seconds += watch.seconds();
    return state;
  }

  Engine& engine_;
  Device& device_;
  WorkerPool& pool_;
  const Model& model_;
  Scope& scope_;
  RunControl& control_;
  RunResult result_;
};

Engine::Engine(const Platform& platform, EngineConfig config)
    : platform_(platform),
      config_(std::move(config)),
      cache_(CacheOptionsOf(config_), FingerprintsOf(platform)),
      rules_(config_.rules, cache_.rules()),
      hot_shapes_(std::make_unique<HotShapes>(cache_.hot_shapes())),
      placement_(std::make_unique<Placement>(platform)),
      planner_(std::make_unique<Planner>(platform, cache_, rules_,
                                         config_.tuning == TuningMode::kBackground)),
      plans_(std::make_unique<PlanCache>(
          std::min(kPlanBytesPerModel, platform.allocator().limit_bytes() / 32))) {
  cache_.DeclareFamily(ReorderSchema().family());
  cache_.DeclareFamily("plan");
  for (const auto& [name, schema] : platform.ops().schemas()) {
    if (schema.tunable()) cache_.DeclareFamily(schema.family());
  }
}

Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const Platform& platform,
                                                      EngineConfig config) {
  std::unique_ptr<Engine> engine(new Engine(platform, std::move(config)));
  const EngineConfig& kept = engine->config_;
  for (const std::unique_ptr<Device>& device : platform.devices()) {
    ABSL_ASSIGN_OR_RETURN(
        engine->pools_[device.get()],
        WorkerPool::Start(platform, *device, {kept.workers, kept.max_queue, kept.tuning_share}));
  }
  if (kept.tuning == TuningMode::kBackground) {
    engine->background_ = std::make_unique<BackgroundTuner>(
        BackgroundTuner::Dependencies{platform, *engine->planner_, *engine->plans_, engine->pools_,
                                      kept.tuning_memory, engine->discarded_samples_});
  }
  if (!kept.spill_folder.empty()) {
    engine->spiller_ = StartWeightSpiller(*engine->plans_, kept.spill_folder);
  }
  return engine;
}

absl::StatusOr<Engine::Target> Engine::Resolve(const RunOptions& options) const {
  Target target{nullptr, Backend::kUndefined};
  if (!options.backend.empty()) {
    ABSL_ASSIGN_OR_RETURN(target.backend, platform_.backends().Parse(options.backend));
  }
  ABSL_ASSIGN_OR_RETURN(target.device, platform_.FindDevice(options.device, target.backend));
  return options.reference ? Target{&platform_.host(), Backend::kUndefined} : target;
}

absl::StatusOr<PlanOptions> Engine::PlanOptionsOf(const RunOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const Target target, Resolve(options));
  const bool tuned = config_.tuning != TuningMode::kOff && !options.untuned && !options.reference;
  return PlanOptions{target.device, target.backend,    options.reference,
                     tuned,         options.precision, options.deterministic};
}

absl::StatusOr<RunResult> Engine::Run(const Model& model, const NamedTensors& feeds,
                                      const RunOptions& options, RunControl& control) {
  return Serve(model, feeds, options, {.measure_first = config_.tuning == TuningMode::kBlocking},
               control);
}

absl::StatusOr<RunResult> Engine::Tune(const Model& model, const NamedTensors& feeds,
                                       const RunOptions& options, RunControl& control) {
  return Serve(model, feeds, options,
               {.measure_first = Measures(config_.tuning), .retry_unmeasured = true}, control);
}

absl::StatusOr<RunResult> Engine::Serve(const Model& model, const NamedTensors& feeds,
                                        const RunOptions& options, ExecutionOptions execution,
                                        RunControl& control) {
  ABSL_ASSIGN_OR_RETURN(PlanOptions plan, PlanOptionsOf(options));
  ABSL_ASSIGN_OR_RETURN(Scope scope, Scope::Create(model, feeds));
  plan.device = placement_->Place(model, options.device, plan.backend, plan.device);
  WorkerPool::Ticket admission;
  if (!control.admitted) {
    ABSL_ASSIGN_OR_RETURN(admission, pools_.at(plan.device)->Admit(FlowOf(model)));
  }
  execution.plan = plan;
  execution.profile = options.profile;
  execution.measure_first &= plan.tuned;
  Call call(*this, model, scope, control, *plan.device);
  const absl::Status status = call.Run(execution);
  if (!options.untuned) {
    cache_.Count(call.result().lookups, call.result().saved_seconds);
    const LookupCounts total = Total(call.result().lookups);
    model.stats()->hits += total.hits();
    model.stats()->misses += total.misses();
  }
  if (absl::IsInvalidArgument(status)) {
    return InvalidArgument(status.message(), scope.DescribeUnexpectedShapes());
  }
  ABSL_RETURN_IF_ERROR(status);
  return std::move(call.result());
}

absl::StatusOr<WorkerPool::Ticket> Engine::Admit(const Model& model, const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Target target, Resolve(options));
  return pools_.at(placement_->Place(model, options.device, target.backend, target.device))
      ->Admit(FlowOf(model));
}

absl::Status Engine::RunOnWorker(const RunOptions& options, RunControl& control,
                                 absl::FunctionRef<absl::Status(const CompileContext&)> work) {
  ABSL_ASSIGN_OR_RETURN(const PlanOptions plan, PlanOptionsOf(options));
  WorkerPool& pool = *pools_.at(plan.device);
  ABSL_ASSIGN_OR_RETURN(const WorkerPool::Ticket admission, pool.Admit());
  const auto run = [&](Worker& worker) {
    return planner_->WithCompileContext(plan, worker, control.cancellation, work);
  };
  return pool.Execute(run, control.cancellation, control.poll);
}

absl::StatusOr<Explanation> Engine::Explain(const Problem& problem, const RunOptions& options,
                                            RunControl& control) {
  const bool tuned = config_.tuning != TuningMode::kOff;
  Explanation explanation;
  ABSL_RETURN_IF_ERROR(RunOnWorker(options, control, [&](CompileContext context) -> absl::Status {
    TimingLookup timings(planner_->tuning_state());
    if (tuned) context.timings = &timings;
    ABSL_ASSIGN_OR_RETURN(explanation, opserve::Explain(problem, context));
    return absl::OkStatus();
  }));
  return explanation;
}

void Engine::Forget(const std::string& handle) {
  plans_->EraseByPrefix(handle);
  planner_->graphs().EraseByPrefix(handle);
  placement_->Forget(handle);
  hot_shapes_->Forget(handle);
}

bool Engine::FreeMemory(absl::FunctionRef<bool()> try_first) {
  if (BackgroundTuner::IsThisThread()) return false;
  return try_first() || plans_->EvictOldest() ||
         (background_ != nullptr && background_->Interrupt());
}

TuningStats Engine::tuning_stats() const {
  return {planner_->tuning_state().backlog.size(), discarded_samples_};
}

PlanStats Engine::plan_stats() const { return plans_->stats(); }

WorkerPool::Load Engine::load() const {
  WorkerPool::Load total;
  for (const auto& [device, pool] : pools_) {
    const WorkerPool::Load load = pool->load();
    total.queued += load.queued;
    total.running += load.running;
    total.arrivals += load.arrivals;
  }
  return total;
}

}  // namespace opserve
