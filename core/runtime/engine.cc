#include "core/runtime/engine.h"

#include <utility>

#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "core/ops/reorder.h"

namespace opserve {
namespace {

Strings FingerprintsOf(const Platform& platform) {
  Strings fingerprints;
  for (const auto& device : platform.devices()) fingerprints.push_back(device->info().fingerprint);
  return fingerprints;
}

}  // namespace

// One request on its way through the engine.
struct Engine::Call {
  // Whether a plan takes the input as a feed, and not as a constant.
  bool Feeds(const Segment::Input& input) const { return scope.Owns(input.id) && !input.by_value; }

  std::string PlanKey(const Segment& segment) const {
    std::string key =
        absl::StrCat(model.handle(), " ", segment.begin, " ", result.device, " ",
                     static_cast<int>(target.backend), options.reference ? " reference" : "");
    for (const Segment::Input& input : segment.inputs) {
      if (!scope.Owns(input.id)) continue;
      const Tensor& tensor = scope.Get(input.id);
      absl::StrAppend(&key, " ", input.id, "=", ToString(tensor.type()),
                      input.by_value ? tensor.bytes() : "");
    }
    return key;
  }

  const Model& model;
  const RunOptions& options;
  RunControl& control;
  Target target;
  Scope scope;
  RunResult result;
};

Engine::Engine(const Platform& platform, EngineConfig config)
    : platform_(platform),
      config_(std::move(config)),
      cache_(config_.cache_dir, FingerprintsOf(platform)),
      tuner_(cache_),
      plans_(platform.allocator().limit_bytes() / 4) {
  cache_.DeclareFamily(ReorderSchema().family());
  for (const auto& [name, schema] : platform.ops().schemas()) {
    if (schema.tunable()) cache_.DeclareFamily(schema.family());
  }
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const Platform& platform,
                                                      EngineConfig config) {
  std::unique_ptr<Engine> engine(new Engine(platform, std::move(config)));
  for (const std::unique_ptr<Device>& device : platform.devices()) {
    ABSL_ASSIGN_OR_RETURN(
        engine->pools_[device.get()],
        WorkerPool::Start(platform, *device, engine->config_.workers, engine->config_.max_queue));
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

absl::StatusOr<RunResult> Engine::Run(const Model& model, const NamedTensors& feeds,
                                      const RunOptions& options, RunControl& control) {
  ABSL_ASSIGN_OR_RETURN(const Target target, Resolve(options));
  ABSL_ASSIGN_OR_RETURN(Scope scope, Scope::Create(model, feeds));
  Call call{model, options, control, target, std::move(scope)};
  RunResult& result = call.result;
  result.device = target.device->info().name();
  const Stopwatch watch;
  const auto work = [&](Worker& worker) -> absl::Status {
    result.queue_seconds = watch.seconds();
    for (const Segment& segment : model.segments()) {
      ABSL_RETURN_IF_ERROR(RunSegment(segment, worker, call));
    }
    result.compute_seconds = watch.seconds() - result.queue_seconds;
    return absl::OkStatus();
  };
  const absl::Status status =
      pools_.at(target.device)->Execute(work, control.cancellation, control.poll);
  cache_.Count(result.lookups);
  if (absl::IsInvalidArgument(status)) {
    return InvalidArgument(status.message(), call.scope.DescribeUnexpectedShapes());
  }
  ABSL_RETURN_IF_ERROR(status);
  size_t bytes = 0;
  for (const ValueId output : model.graph().outputs) {
    result.outputs.emplace_back(model.graph().values[output].name, call.scope.Get(output));
    bytes += result.outputs.back().second.type().bytes();
  }
  ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes));
  return std::move(result);
}

absl::Status Engine::RunSegment(const Segment& segment, Worker& worker, Call& call) {
  const Cancellation& cancellation = call.control.cancellation;
  RunResult& result = call.result;
  const Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(
      const PlanCache::Found found,
      plans_.FindOrBuild(
          call.PlanKey(segment), [&] { return BuildPlan(segment, worker, call); }, cancellation));
  const Plan& plan = *found.plan;
  result.plan_seconds += watch.seconds();
  Accumulate(found.built ? plan.first_lookups : plan.later_lookups, result.lookups);
  result.tactics.insert(result.tactics.end(), plan.tactics.begin(), plan.tactics.end());
  result.fallbacks.insert(result.fallbacks.end(), plan.fallbacks.begin(), plan.fallbacks.end());

  std::vector<Tensor> feeds;
  for (const Segment::Input& input : segment.inputs) {
    if (call.Feeds(input)) feeds.push_back(call.scope.Get(input.id));
  }
  Floats seconds;
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Tensor> outputs,
      worker.Run(plan, feeds, cancellation, call.options.profile ? &seconds : nullptr));
  for (size_t i = 0; i < outputs.size(); ++i)
    call.scope.Set(segment.outputs[i], std::move(outputs[i]));
  for (size_t i = 0; i < seconds.size(); ++i) {
    const Step& step = plan.steps[i];
    result.steps.push_back({step.label, step.problem, step.tactic, seconds[i]});
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> Engine::BuildPlan(const Segment& segment, const Worker& worker, Call& call) {
  const PlanContext context{.platform = platform_,
                            .site = worker.site(),
                            .host = worker.host(),
                            .backend = call.target.backend,
                            .reference = call.options.reference,
                            .tuner = config_.tuning == TuningMode::kOff ? nullptr : &tuner_,
                            .cancellation = call.control.cancellation};
  std::vector<TypedValue> inputs;
  for (const Segment::Input& input : segment.inputs) {
    const Tensor& tensor = call.scope.Get(input.id);
    inputs.push_back({tensor.type(), call.Feeds(input) ? Tensor() : tensor});
  }
  ABSL_ASSIGN_OR_RETURN(const TypedGraph graph, Optimize(call.model, segment, inputs, context));
  if (&segment == &call.model.segments().back()) {
    size_t bytes = 0;
    for (const ValueId output : graph.outputs) bytes += graph.values[output].type.bytes();
    ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes));
  }
  return Compile(call.model, graph, context, call.control.progress);
}

absl::Status Engine::CheckOutputSize(size_t bytes) const {
  if (bytes <= config_.max_output_bytes) return absl::OkStatus();
  return ResourceExhausted("the outputs take ", FormatBytes(bytes), ", past the limit of ",
                           FormatBytes(config_.max_output_bytes), " (--max-message-size)");
}

WorkerPool::Load Engine::load() const {
  WorkerPool::Load total;
  for (const auto& [device, pool] : pools_) {
    const WorkerPool::Load load = pool->load();
    total.queued += load.queued;
    total.running += load.running;
  }
  return total;
}

}  // namespace opserve
