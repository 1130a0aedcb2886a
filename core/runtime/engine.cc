#include "core/runtime/engine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/hash.h"
#include "core/base/periodic_task.h"
#include "core/base/stopwatch.h"
#include "core/compiler/model_variant.h"
#include "core/ops/reorder.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/error_monitor.h"
#include "core/runtime/execution.h"
#include "core/runtime/hot_shapes.h"
#include "core/runtime/placement.h"
#include "core/runtime/weight_spiller.h"

namespace opserve {
namespace {

// The plans and compiled graphs of one model may take this much, or a 32nd of --max-memory.
constexpr size_t kPlanBytesPerModel = size_t{64} << 20;
// An arena of this size is freed when its worker has been idle this long.
constexpr size_t kLargeArenaBytes = size_t{32} << 20;
constexpr std::chrono::seconds kArenaIdleTime(5);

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

Engine::Engine(const Platform& platform, EngineConfig config)
    : platform_(platform),
      config_(std::move(config)),
      cache_(CacheOptionsOf(config_), FingerprintsOf(platform)),
      rules_(config_.rules, cache_.rules()),
      hot_shapes_(std::make_unique<HotShapes>(cache_.hot_shapes())),
      budget_choices_(std::make_unique<BudgetChoices>(cache_)),
      placement_(std::make_unique<Placement>(platform)),
      planner_(std::make_unique<Planner>(platform, cache_, rules_,
                                         config_.tuning == TuningMode::kBackground)),
      plans_(std::make_unique<PlanCache>(
          std::min(kPlanBytesPerModel, platform.allocator().limit_bytes() / 32))),
      variants_(platform.allocator().limit_bytes() / 32) {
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
        WorkerPool::Start(platform, *device,
                          device->info().is_host() ? kept.host_pool : kept.device_pools));
  }
  if (kept.tuning == TuningMode::kBackground) {
    engine->background_ = std::make_unique<BackgroundTuner>(BackgroundTuner::Dependencies{
        platform, *engine->planner_, *engine->plans_, engine->pools_, kept.tuning_share,
        kept.tuning_cores, kept.tuning_memory, engine->discarded_samples_});
  }
  Engine* const self = engine.get();
  const auto is_idle = [self] {
    return std::ranges::all_of(self->pools_, [](const auto& pool) {
      return pool.second->admission().IsIdle(ErrorMonitor::kIdleTime);
    });
  };
  const auto run_exactly = [self](const Model& model, const ErrorMonitor::Sample& sample,
                                  RunControl& control) {
    RunOptions options = sample.options;
    options.max_error = 0;
    return self->WarmUp(model, sample.feeds, options, /*measure_first=*/false, control);
  };
  engine->error_monitor_ = std::make_unique<ErrorMonitor>(
      ErrorMonitor::Dependencies{*engine->budget_choices_, is_idle, run_exactly});
  if (!kept.spill_folder.empty()) {
    engine->spiller_ = StartWeightSpiller(*engine->plans_, kept.spill_folder);
  }
  engine->arena_trimmer_ =
      RepeatEvery(std::chrono::seconds(1), [&pools = engine->pools_](const std::stop_token&) {
        for (const auto& [device, pool] : pools)
          pool->FreeIdleArenas(kArenaIdleTime, kLargeArenaBytes);
      });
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
                                      const RunOptions& options, RunControl& control,
                                      const Scheduling& scheduling) {
  return Serve(model, feeds, options, {.measure_first = config_.tuning == TuningMode::kBlocking},
               control, scheduling);
}

absl::StatusOr<RunResult> Engine::Tune(const Model& model, const NamedTensors& feeds,
                                       const RunOptions& options, RunControl& control) {
  return Serve(model, feeds, options,
               {.measure_first = Measures(config_.tuning), .retry_unmeasured = true}, control);
}

absl::StatusOr<RunResult> Engine::Serve(const Model& model, const NamedTensors& feeds,
                                        const RunOptions& options, ExecutionOptions execution,
                                        RunControl& control, const Scheduling& scheduling) {
  ABSL_ASSIGN_OR_RETURN(PlanOptions plan, PlanOptionsOf(options));
  ABSL_ASSIGN_OR_RETURN(Scope scope, Scope::Create(model, feeds));
  plan.device = placement_->Place(model, options.device, plan.backend, plan.device);
  WorkerPool& pool = *pools_.at(plan.device);
  Ticket admission;
  if (!execution.warm_up) {
    ABSL_ASSIGN_OR_RETURN(admission, pool.admission().Admit(FlowOf(model)));
  }
  plan.rounding = execution.rounding;
  // A sequence stays exact, since errors would add up in its state from step to step.
  const std::shared_ptr<const BudgetChoice> choice =
      options.max_error > 0 && plan.tuned && options.state_outputs == 0
          ? budget_choices_->Find({model, plan.device->info(), options.max_error})
          : nullptr;
  if (choice != nullptr) {
    plan.precision = choice->precision;
    plan.rounding = choice->rounding;
  }
  execution.plan = plan;
  execution.profile = options.profile;
  execution.deterministic = options.deterministic;
  execution.state_outputs = options.state_outputs;
  execution.measure_first &= plan.tuned;

  const Stopwatch watch;
  WorkerLease lease(pool, control.cancellation, control.poll,
                    {.model = FlowOf(model),
                     .priority = scheduling.priority,
                     .start_by = scheduling.start_by,
                     .deterministic = options.deterministic});
  // With these options, nothing about the result may depend on other requests.
  const bool may_batch = !options.deterministic && !options.reference && !options.profile &&
                         !options.untuned && !execution.warm_up;
  const RequestRows rows = RequestRows::Of(model, feeds);
  PlanDispatcher dispatcher(*planner_, lease, control.cancellation,
                            {scheduling.batching, rows, may_batch, scheduling.recurs});
  RunResult result;
  bool unverified = false;
  const auto attempt = [&] {
    result = {.device = plan.device->info().name(), .rows = rows.count};
    Execution run({platform_, *planner_, *plans_, background_.get(), discarded_samples_,
                   config_.max_loop_iterations, config_.max_output_bytes},
                  execution, {model, scope, control, lease, dispatcher}, result);
    absl::Status ran = CatchExceptions([&] { return run.Run(); });
    unverified = run.unverified();
    lease.Release();
    return ran;
  };
  const uint64_t shortages = platform_.allocator().shortages();
  absl::Status status = attempt();
  // Running beside others must not fail a request for which there is enough memory after them.
  if (absl::IsResourceExhausted(status) && lease.had_company() &&
      platform_.allocator().shortages() != shortages) {
    lease.RunAlone();
    status = attempt();
  }
  // A tactic may have failed on a problem that it was never tried on, or its library may have
  // refused. Trying the tactics on these very problems finds ones that work.
  const bool may_measure = plan.tuned && Measures(config_.tuning);
  if ((absl::IsInternal(status) || absl::IsUnimplemented(status)) && unverified &&
      !execution.warm_up && (may_measure || !plan.device->info().is_host()) &&
      plan.device->Health().ok()) {
    execution.measure_first = may_measure;
    execution.exact = true;
    status = attempt();
  }
  result.batch = dispatcher.record();
  result.replayed = dispatcher.replayed();
  result.queue_seconds = dispatcher.queue_seconds();
  result.compute_seconds = watch.seconds() - result.queue_seconds;
  if (!options.untuned) {
    cache_.Count(result.lookups, result.saved_seconds);
    const LookupCounts total = Total(result.lookups);
    model.stats()->hits += total.hits();
    model.stats()->misses += total.misses();
  }
  if (absl::IsInvalidArgument(status)) {
    return InvalidArgument(status.message(), scope.DescribeUnexpectedShapes());
  }
  ABSL_RETURN_IF_ERROR(status);
  if (choice != nullptr) {
    result.approximate = !choice->is_exact();
    result.seconds_before = choice->exact_seconds;
    result.seconds_after = choice->seconds;
  }
  if (execution.warm_up) return result;
  if (result.tuned && result.seconds_after > 0) {
    model.stats()->seconds_before = result.seconds_before;
    model.stats()->seconds_after = result.seconds_after;
  }
  if (result.approximate && error_monitor_->Wants(model)) {
    error_monitor_->Add({model.weak_from_this(), choice, options, feeds, result.outputs});
  }
  return result;
}

absl::Status Engine::RunOnWorker(const RunOptions& options, RunControl& control,
                                 absl::FunctionRef<absl::Status(const CompileContext&)> work) {
  ABSL_ASSIGN_OR_RETURN(const PlanOptions plan, PlanOptionsOf(options));
  WorkerPool& pool = *pools_.at(plan.device);
  ABSL_ASSIGN_OR_RETURN(const Ticket admission, pool.admission().Admit(/*model=*/0));
  WorkerLease lease(pool, control.cancellation, control.poll, {});
  ABSL_RETURN_IF_ERROR(lease.Acquire({.workers = pool.timing_workers()}));
  return planner_->WithCompileContext(plan, lease.worker(), control.cancellation, work);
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

absl::StatusOr<std::shared_ptr<const Model>> Engine::VariantOf(const Model& model,
                                                               const VariantSpec& spec) {
  const std::string key = absl::StrCat(model.handle(), "/", spec.ToString());
  if (std::shared_ptr<const Model> known = variants_.Find(key)) return known;
  ABSL_ASSIGN_OR_RETURN(Graph graph, MakeVariant(model, spec, platform_.ops()));
  const bool strict_shapes = std::ranges::any_of(
      model.graph().inputs, [&](ValueId id) { return model.RequiredShape(id) != nullptr; });
  Sha256 digest;
  digest.Add(key);
  std::shared_ptr<const Model> variant(
      new Model(absl::StrCat(model.handle(), "/", digest.FinishAsHex()), std::move(graph),
                strict_shapes, &model),
      [this](const Model* ended) {
        const std::unique_ptr<const Model> owned(ended);
        ForgetPlans(ended->handle());
      });
  variants_.Insert(key, variant, variant->graph_bytes());
  if (model.unloaded()) variants_.EraseWithPrefix(model.handle());
  return variant;
}

void Engine::Forget(const std::string& handle) {
  variants_.EraseWithPrefix(handle);
  ForgetPlans(handle);
  hot_shapes_->Forget(handle);
}

void Engine::ForgetPlans(const std::string& handle) {
  plans_->EraseByPrefix(handle);
  planner_->graphs().EraseByPrefix(handle);
  placement_->Forget(handle);
}

bool Engine::FreeMemory(absl::FunctionRef<bool()> try_first) {
  if (BackgroundTuner::IsThisThread()) return false;
  const auto free_arenas = [](const auto& pool) { return pool.second->FreeIdleArenas(); };
  return try_first() || std::ranges::any_of(pools_, free_arenas) || error_monitor_->DropSamples() ||
         plans_->EvictOldest() || (background_ != nullptr && background_->Interrupt());
}

Verdicts& Engine::verdicts() { return planner_->tuning_state().verdicts; }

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
    total.batches += load.batches;
    total.arrivals += load.arrivals;
  }
  return total;
}

}  // namespace opserve
