#include "core/runtime/engine.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "core/base/stopwatch.h"
#include "core/ops/reorder.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/execution.h"
#include "core/runtime/hot_shapes.h"
#include "core/runtime/placement.h"
#include "core/runtime/turns.h"

namespace opserve {
namespace {

using Policy = Tuner::Policy;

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

// For a worker, which never measures: it would keep other requests waiting.
Policy QuickPolicy(TuningMode mode) {
  if (mode == TuningMode::kBackground) return Policy::kDefer;
  return mode == TuningMode::kBlocking ? Policy::kRefuse : Policy::kIgnore;
}

uint64_t FlowOf(const Model& model) { return absl::HashOf(model.handle()); }

}  // namespace

std::string_view Name(TuningMode mode) {
  constexpr std::array<std::string_view, 4> kNames = {"off", "frozen", "background", "blocking"};
  return kNames[static_cast<size_t>(mode)];
}

// One admitted request.
class Engine::Call {
 public:
  Call(Engine& engine, const Model& model, Scope& scope, Execution::Manner manner,
       RunControl& control)
      : engine_(engine),
        pool_(*engine.pools_.at(manner.options.device)),
        model_(model),
        scope_(scope),
        manner_(manner),
        control_(control) {}

  // Starts on a worker, and moves off it if planning turns out to take long.
  absl::Status Run() {
    if (manner_.thorough) return RunAside(Policy::kMeasure);
    const Policy quick = QuickPolicy(engine_.config_.tuning);
    if (manner_.rehearsal) return RunAside(quick);
    absl::Status status = RunOnWorker(quick);
    if (absl::IsAborted(status)) {
      status = RunAside(quick == Policy::kRefuse ? Policy::kMeasure : quick);
    }
    // Measuring finds a tactic that works, where an unchecked one has failed.
    if (absl::IsInternal(status) && guessed_ && manner_.options.device->Health().ok()) {
      status = RunAside(Policy::kMeasure);
    }
    return status;
  }

  RunResult& result() { return result_; }

 private:
  // Plans and runs in one turn of a worker.
  absl::Status RunOnWorker(Policy policy) {
    const Stopwatch watch;
    const auto work = [&](Worker& worker) {
      result_.queue_seconds = watch.seconds();
      return Pass({worker, control_.cancellation, control_.progress, {policy}});
    };
    return pool_.Execute(work, control_.cancellation, control_.poll, FlowOf(model_));
  }

  // Plans on the calling thread, and takes a worker for each sample and each segment.
  absl::Status RunAside(Policy policy) {
    WorkerPool::Ticket suspension;
    if (policy == Policy::kMeasure && engine_.background_ != nullptr) {
      suspension = engine_.background_->Suspend();
    }
    Turns turns(pool_, Turns::Urgency::kRequest, control_.cancellation, control_.poll,
                engine_.discarded_samples_);
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker,
                          Worker::Create(engine_.platform_, *manner_.options.device));
    const Tuner::Options tuning{.policy = policy, .may_go_on = [&] { return turns.Check(); }};
    return Pass({*worker, control_.cancellation, control_.progress, tuning, &turns});
  }

  absl::Status Pass(const Workplace& place) {
    const EngineConfig& config = engine_.config_;
    result_ = {.device = manner_.options.device->info().name(),
               .queue_seconds = result_.queue_seconds};
    const Stopwatch watch;
    Execution execution(
        {engine_.platform_.allocator(), *engine_.planner_, *engine_.plans_,
         engine_.background_.get(), config.max_loop_iterations, config.max_output_bytes},
        manner_, place, result_);
    absl::Status status = execution.Run(model_, scope_);
    result_.compute_seconds = watch.seconds();
    guessed_ = execution.guessed();
    return status;
  }

  Engine& engine_;
  WorkerPool& pool_;
  const Model& model_;
  Scope& scope_;
  const Execution::Manner manner_;
  RunControl& control_;
  RunResult result_;
  bool guessed_ = false;
};

Engine::Engine(const Platform& platform, EngineConfig config)
    : platform_(platform),
      config_(std::move(config)),
      cache_(CacheOptionsOf(config_), FingerprintsOf(platform)),
      rules_(config_.rules, cache_.rules()),
      hot_shapes_(std::make_unique<HotShapes>(cache_.hot_shapes())),
      placement_(std::make_unique<Placement>(platform)),
      planner_(std::make_unique<Planner>(platform, cache_, rules_)),
      plans_(std::make_unique<PlanCache>(platform.allocator().limit_bytes() / 4)) {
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
        BackgroundTuner::Parts{platform, *engine->planner_, *engine->plans_, engine->pools_,
                               kept.tuning_memory, engine->discarded_samples_});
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
  return Serve(model, feeds, options, Purpose::kRun, control);
}

absl::StatusOr<RunResult> Engine::Tune(const Model& model, const NamedTensors& feeds,
                                       const RunOptions& options, RunControl& control) {
  return Serve(model, feeds, options, Purpose::kTune, control);
}

absl::StatusOr<RunResult> Engine::Serve(const Model& model, const NamedTensors& feeds,
                                        const RunOptions& options, Purpose purpose,
                                        RunControl& control) {
  ABSL_ASSIGN_OR_RETURN(PlanOptions plan, PlanOptionsOf(options));
  ABSL_ASSIGN_OR_RETURN(Scope scope, Scope::Create(model, feeds));
  plan.device = placement_->Place(model, options.device, plan.backend, plan.device);
  WorkerPool::Ticket admission;
  if (!control.admitted) {
    ABSL_ASSIGN_OR_RETURN(admission, pools_.at(plan.device)->Admit(FlowOf(model)));
  }
  const bool rehearsal = purpose == Purpose::kWarm || purpose == Purpose::kRehearse;
  const bool measure_first =
      plan.tuned && ((purpose == Purpose::kTune && Measures(config_.tuning)) ||
                     (purpose == Purpose::kRehearse && config_.tuning == TuningMode::kBlocking));
  Call call(*this, model, scope, {plan, options.profile, rehearsal, measure_first}, control);
  const absl::Status status = call.Run();
  if (!options.untuned) cache_.Count(call.result().lookups, call.result().saved_seconds);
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

absl::Status Engine::Borrow(const RunOptions& options, RunControl& control,
                            absl::FunctionRef<absl::Status(const PlanContext&)> work) {
  ABSL_ASSIGN_OR_RETURN(const PlanOptions plan, PlanOptionsOf(options));
  WorkerPool& pool = *pools_.at(plan.device);
  ABSL_ASSIGN_OR_RETURN(const WorkerPool::Ticket admission, pool.Admit());
  const auto lend = [&](Worker& worker) {
    return planner_->WithContextOf(plan, worker, control.cancellation, work);
  };
  return pool.Execute(lend, control.cancellation, control.poll);
}

absl::StatusOr<Explanation> Engine::Explain(const Problem& problem, const RunOptions& options,
                                            RunControl& control) {
  const bool tuned = config_.tuning != TuningMode::kOff;
  Explanation explanation;
  ABSL_RETURN_IF_ERROR(Borrow(options, control, [&](PlanContext context) -> absl::Status {
    Tuner tuner(planner_->commons(), {Policy::kIgnore});
    if (tuned) context.tuner = &tuner;
    ABSL_ASSIGN_OR_RETURN(explanation,
                          opserve::Explain(problem, context, tuned ? &cache_ : nullptr));
    return absl::OkStatus();
  }));
  return explanation;
}

void Engine::Forget(const std::string& handle) {
  plans_->Drop(handle);
  placement_->Forget(handle);
  hot_shapes_->Forget(handle);
}

bool Engine::FreeMemory(absl::FunctionRef<bool()> first_resort) {
  if (BackgroundTuner::IsThisThread()) return false;
  return first_resort() || plans_->EvictOldest() ||
         (background_ != nullptr && background_->Interrupt());
}

TuningStats Engine::tuning_stats() const {
  return {planner_->commons().backlog.size(), discarded_samples_};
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
