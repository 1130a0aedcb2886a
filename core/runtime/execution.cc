#include "core/runtime/execution.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <ranges>
#include <utility>

#include "core/base/fault_points.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "core/compiler/rounding.h"
#include "core/graph/eager_context.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/state_memory.h"
#include "core/tensor/memory_checks.h"

namespace opserve {
namespace {

using Kind = SegmentInput::Kind;

Kind KindOf(const Segment::Input& input, const Scope& scope) {
  return scope.Owns(input.id) ? SegmentInput::KindOf(input, scope.Get(input.id).type())
                              : Kind::kConstant;
}

// Also appends the inputs' sizes to `sizes`.
PlanKey KeyOf(const Model& model, const Segment& segment, const Scope& scope,
              const PlanOptions& options, Shape& sizes) {
  std::string text =
      absl::StrCat(model.handle(), " ", segment.begin, " ", options.device->info().name(), " ",
                   static_cast<int>(options.backend), options.reference ? " reference" : "",
                   options.tuned ? " tuned " : " ", static_cast<int>(options.precision),
                   options.deterministic ? " deterministic" : "");
  if (options.rounding != nullptr) absl::StrAppend(&text, " rounding=", options.rounding->key());
  for (const Segment::Input& input : segment.inputs) {
    if (!scope.Owns(input.id)) continue;
    const Tensor& tensor = scope.Get(input.id);
    const TensorType& type = tensor.type();
    const Kind kind = SegmentInput::KindOf(input, type);
    if (kind == Kind::kFeed) {
      absl::StrAppend(&text, " ", input.id, "=", Name(type.dtype), "/", type.rank());
    } else {
      absl::StrAppend(&text, " ", input.id, "=", ToString(type),
                      kind == Kind::kConstant ? tensor.bytes() : "");
    }
    AppendSizes(kind, tensor, sizes);
  }
  text += ';';
  const size_t segment_length = text.size();
  text.append(reinterpret_cast<const char*>(sizes.data()), sizes.size() * sizeof(int64_t));
  return {std::move(text), segment_length};
}

bool IsLarge(const Model& model) { return model.bytes() > size_t{8} << 20; }

// Call it when a request has had to compile a model or pack its weights.
void CountIfRebuilt(const Model& model) {
  ModelStats& stats = *model.stats();
  if (!stats.evicted.exchange(false)) return;
  // A server that thrashes does so on every request, so the warnings become rarer.
  if (const uint64_t count = ++stats.rebuilds; std::has_single_bit(count)) {
    spdlog::warn(
        "model {} was evicted and had to be rebuilt, for time number {}; raise --max-memory or "
        "--max-plans, or serve fewer models",
        model.handle(), count);
  }
}

}  // namespace

absl::Status CheckOutputSize(size_t bytes, size_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return ResourceExhausted("the outputs take ", FormatBytes(bytes), ", past the limit of ",
                           FormatBytes(limit), " (--max-message-size)");
}

Execution::Execution(const Dependencies& deps, const ExecutionOptions& options,
                     const Request& request, RunResult& result)
    : deps_(deps),
      options_(options),
      root_(request.model),
      scope_(request.scope),
      result_(result),
      control_(request.control),
      lease_(request.lease),
      dispatcher_(request.dispatcher),
      memory_(scope_.fed_bytes()) {
  result_.tuned = options_.plan.tuned;
}

absl::Status Execution::Run() {
  for (const Segment& segment : root_.segments()) {
    ABSL_RETURN_IF_ERROR(RunSegment(root_, segment, scope_));
  }
  // An output may be a state as it was fed.
  for (const ValueId id : ReturnedOutputs()) ABSL_RETURN_IF_ERROR(BringToHost(id, scope_));
  return Finish();
}

absl::Status Execution::Finish() {
  size_t bytes = 0;
  for (const ValueId output : root_.graph().outputs) {
    result_.outputs.emplace_back(root_.graph().values[output].name, scope_.Get(output));
  }
  for (const ValueId output : ReturnedOutputs()) bytes += scope_.Get(output).type().bytes();
  result_.plan_fingerprint =
      absl::StrCat(absl::Hex(Checksum(result_.plan_fingerprint), absl::kZeroPad16));
  return CheckOutputSize(bytes, deps_.max_output_bytes);
}

absl::StatusOr<std::vector<Tensor>> Execution::RunBody(const Model& body,
                                                       std::span<const Tensor> inputs) {
  // A branch by itself takes no time, but a loop does, even if its body is empty.
  if (std::exchange(has_run_body_, true) && !lease_.held()) {
    ABSL_RETURN_IF_ERROR(lease_.Acquire());
  }
  ABSL_RETURN_IF_ERROR(lease_.Yield());
  ABSL_ASSIGN_OR_RETURN(Scope scope, Scope::ForBody(body, inputs));
  for (const Segment& segment : body.segments()) {
    ABSL_RETURN_IF_ERROR(RunSegment(body, segment, scope));
  }
  std::vector<Tensor> outputs;
  for (const ValueId output : body.graph().outputs) outputs.push_back(scope.Get(output));
  return outputs;
}

absl::Status Execution::RunSegment(const Model& model, const Segment& segment, Scope& scope) {
  ABSL_RETURN_IF_ERROR(control_.cancellation.Check());
  const Node& first = model.graph().nodes[segment.begin];
  for (const Segment::Input& input : segment.inputs) {
    if (options_.state_outputs > 0 && (input.by_value || first.schema->eager())) {
      ABSL_RETURN_IF_ERROR(BringToHost(input.id, scope));
    }
  }
  if (!first.schema->eager()) return RunPlanned(model, segment, scope);
  if (first.bodies.empty()) {
    ABSL_RETURN_IF_ERROR(lease_.Acquire());
  }
  return WithContext(RunEager(model, segment.begin, scope), first.label);
}

std::span<const ValueId> Execution::ReturnedOutputs() const {
  const std::span<const ValueId> all = root_.graph().outputs;
  return all.first(all.size() - options_.state_outputs);
}

absl::Status Execution::BringToHost(ValueId id, Scope& scope) {
  if (!IsOnDevice(scope.Get(id))) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(lease_.Acquire());
  ABSL_ASSIGN_OR_RETURN(Tensor copy, ToHost(scope.Get(id), lease_.worker().site().stream,
                                            deps_.platform.allocator()));
  scope.Set(id, std::move(copy));
  return absl::OkStatus();
}

std::vector<size_t> Execution::KeptOutputsOf(const Model& model, const Segment& segment) const {
  std::vector<size_t> kept;
  if (&model != &root_ || options_.plan.device->info().is_host()) return kept;
  const std::span<const ValueId> state =
      std::span(root_.graph().outputs).last(options_.state_outputs);
  for (size_t i = 0; i < segment.outputs.size(); ++i) {
    const ValueId id = segment.outputs[i];
    if (std::ranges::count(state, id) > 0 && std::ranges::count(ReturnedOutputs(), id) == 0)
      kept.push_back(i);
  }
  return kept;
}

absl::Status Execution::RunEager(const Model& model, size_t index, Scope& scope) {
  const Node& node = model.graph().nodes[index];
  std::vector<std::vector<Tensor>> inputs(node.inputs.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    for (const ValueId input : node.inputs[slot]) inputs[slot].push_back(scope.Get(input));
  }
  const auto run_body = [&](size_t which, std::span<const Tensor> arguments) {
    return RunBody(model.body(index, which), arguments);
  };
  EagerContext op(node, std::move(inputs),
                  {deps_.platform.allocator(), control_.cancellation, deps_.max_loop_iterations,
                   run_body, options_.deterministic, random_ops_run_});
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, op.Run());
  size_t next = 0;
  for (const ValueId output : std::views::join(node.outputs)) {
    ABSL_RETURN_IF_ERROR(CheckGuards(outputs[next].buffer()));
    ABSL_RETURN_IF_ERROR(memory_.Track(outputs[next]));
    scope.Set(output, std::move(outputs[next++]));
  }
  return absl::OkStatus();
}

absl::Status Execution::RunPlanned(const Model& model, const Segment& segment, Scope& scope) {
  const Stopwatch watch;
  const double waited = lease_.queue_seconds();
  ABSL_ASSIGN_OR_RETURN(const PlanPtr cached, FindPlan(model, segment, scope));
  result_.plan_seconds += watch.seconds() - (lease_.queue_seconds() - waited);
  ABSL_RETURN_IF_ERROR(memory_.CheckRoomFor(cached->plan));
  CountLookups(*cached);
  std::vector<Tensor> feeds;
  for (const Segment::Input& input : segment.inputs) {
    if (KindOf(input, scope) == Kind::kFeed) feeds.push_back(scope.Get(input.id));
  }
  const Stopwatch run_watch;
  const double queued = dispatcher_.queue_seconds();
  Floats seconds;
  const std::vector<size_t> kept = KeptOutputsOf(model, segment);
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Tensor> outputs,
      dispatcher_.Run(*cached, {feeds, kept}, options_.profile ? &seconds : nullptr));
  if (deps_.background != nullptr && options_.plan.tuned && !options_.warm_up) {
    deps_.background->RecordRun(
        cached, std::max(run_watch.seconds() - (dispatcher_.queue_seconds() - queued), 0.0));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(memory_.Track(outputs[i]));
    scope.Set(segment.outputs[i], std::move(outputs[i]));
  }
  AddToResult(segment, *cached, seconds);
  return absl::OkStatus();
}

absl::StatusOr<PlanPtr> Execution::FindPlan(const Model& model, const Segment& segment,
                                            const Scope& scope) {
  Shape sizes;
  const PlanKey key = KeyOf(model, segment, scope, options_.plan, sizes);
  const bool measures = options_.measure_first;
  const auto is_usable = [&](const CachedPlan& cached) {
    const bool needs_tuning = cached.provisional() || (options_.retry_unmeasured &&
                                                       (cached.short_of_memory || cached.untimed));
    return !(measures && needs_tuning) && !(options_.exact && cached.unverified) &&
           deps_.planner.IsCurrent(cached);
  };
  if (PlanPtr ready = deps_.plans.Find(key.text, is_usable)) {
    unverified_ |= ready->unverified;
    return ready;
  }
  const bool is_first = !deps_.planner.graphs().HasPlan(key.segment());

  const auto inputs = [&] {
    std::vector<SegmentInput> all;
    for (const Segment::Input& input : segment.inputs) {
      all.push_back({KindOf(input, scope), scope.Get(input.id)});
    }
    return all;
  };
  bool built = false;
  const auto build = [&](const PlanPtr& outdated) {
    built = true;
    return BuildPlan({key, root_, model, segment, options_.plan, sizes, inputs}, is_first,
                     /*is_new_shape=*/!is_first && outdated == nullptr);
  };
  // The request that is building the plan may need this one's worker.
  const auto keep_waiting = [this] {
    lease_.Release();
    return lease_.Yield();
  };
  // The first plan packs the weights, so requests for other shapes wait for it too.
  absl::StatusOr<PlanPtr> cached = deps_.plans.FindOrBuild(
      {key.text, is_first ? key.segment() : key.text, measures, is_usable, build, keep_waiting});
  if (built && root_.unloaded()) deps_.plans.EraseByPrefix(root_.handle());
  unverified_ |= cached.ok() ? (*cached)->unverified
                             : options_.plan.tuned || !options_.plan.device->info().is_host();
  if (built && cached.ok() && (*cached)->provisional() && deps_.background != nullptr) {
    deps_.background->Add(*cached);
  }
  return cached;
}

absl::StatusOr<PlanPtr> Execution::BuildPlan(const PlanRequest& request, bool is_first,
                                             bool is_new_shape) {
  Planner::Compiled compiled = deps_.planner.FindCompiled(request);
  const bool on_host = options_.plan.device->info().is_host();
  std::optional<TimeSlicer> slicer;
  Ticket suspension;
  if (!on_host || options_.measure_first || options_.warm_up ||
      (is_first && IsLarge(request.model))) {
    // Measuring, or packing a large model's weights, would keep other requests waiting. Any other
    // device would only stand idle while the host plans.
    lease_.Release();
    if (options_.measure_first && deps_.background != nullptr) {
      suspension = deps_.background->Suspend();
    }
    slicer.emplace(lease_.pool(), control_.cancellation, control_.poll, deps_.discarded_samples);
  } else if (compiled.previous == nullptr) {
    // Binding alone is quick, and lets a request wait with its plan, ready for a batch.
    ABSL_RETURN_IF_ERROR(lease_.Acquire());
  }
  SpareWorkers::Loan own;
  if (!lease_.held()) {
    ABSL_ASSIGN_OR_RETURN(own, lease_.pool().spares().Borrow(options_.measure_first, [this] {
      control_.poll();
      return control_.cancellation.Check();
    }));
  }
  // Another request may have compiled the graph meanwhile.
  if (compiled.recipe.graph == nullptr) compiled = deps_.planner.FindCompiled(request);
  PausePoint("plan");
  return CompileAndBind(request, std::move(compiled),
                        {own ? *own : lease_.worker(), control_.cancellation, control_.progress,
                         slicer ? &*slicer : nullptr},
                        is_new_shape);
}

absl::StatusOr<PlanPtr> Execution::CompileAndBind(const PlanRequest& request,
                                                  Planner::Compiled compiled,
                                                  const PlanningContext& planning,
                                                  bool is_new_shape) {
  Planner& planner = deps_.planner;
  const WeightPool& weights = *root_.weights();
  const size_t packed_before = weights.bytes_made();
  const uint64_t compiled_before = root_.stats()->recompilations;
  const bool compiles = compiled.recipe.graph == nullptr;
  if (compiles) {
    ABSL_RETURN_IF_ERROR(planner.Compile(request, planning, compiled.recipe));
  }
  if (&request.segment == &root_.segments().back() && options_.state_outputs == 0) {
    size_t bytes = 0;
    for (const SymbolicType& type : compiled.recipe.graph->output_types) {
      bytes += type.At(compiled.recipe.sizes).bytes();
    }
    ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes, deps_.max_output_bytes));
  }
  absl::StatusOr<PlanPtr> plan =
      options_.measure_first
          ? planner.TuneAndBind(compiled.recipe, planning,
                                {.check_cancelled = [&] { return planning.slicer->Check(); }},
                                options_.exact, options_.retry_unmeasured)
          : planner.Bind(compiled, planning, /*hurried=*/is_new_shape && !options_.warm_up,
                         options_.exact);
  if (compiles && plan.ok() && !(*plan)->plan.record.slow_ops.empty()) {
    const Strings& slow = (*plan)->plan.record.slow_ops;
    spdlog::warn("model {} is slow: {} of its heavy ops run on reference kernels, first {}",
                 root_.handle().substr(0, 12), slow.size(), slow.front());
  }
  if (weights.bytes_made() != packed_before || root_.stats()->recompilations != compiled_before) {
    CountIfRebuilt(root_);
  }
  return plan;
}

void Execution::CountLookups(const CachedPlan& cached) {
  if (options_.warm_up) return;
  Accumulate(cached.has_run.exchange(true) ? cached.later_lookups : cached.first_lookups,
             result_.lookups);
  result_.tuned &= !cached.incomplete && Total(cached.later_lookups).misses() == 0;
  result_.saved_seconds += cached.plan.record.saved_seconds;
  for (const auto& item : cached.pending) ++item->run_count;
  result_.seconds_before += cached.seconds_before;
  result_.seconds_after += cached.seconds_after;
  if (!cached.entries.empty()) deps_.planner.tuning_state().cache.Use(cached.entries);
}

void Execution::AddToResult(const Segment& segment, const CachedPlan& cached,
                            const Floats& seconds) {
  const std::string& fingerprint = cached.fingerprint;
  if (fingerprints_.insert(fingerprint).second) result_.plan_fingerprint += fingerprint;
  if (!reported_.insert(&segment).second) return;
  const Plan& plan = cached.plan;
  std::ranges::copy(plan.record.tactics, std::back_inserter(result_.tactics));
  std::ranges::copy(plan.record.fallbacks, std::back_inserter(result_.fallbacks));
  std::ranges::copy(plan.record.slow_ops, std::back_inserter(result_.slow_ops));
  for (size_t i = 0; i < seconds.size(); ++i) {
    const Step& step = plan.steps[i];
    result_.steps.push_back({std::string(step.label), std::string(step.problem),
                             std::string(step.tactic()), seconds[i],
                             step.option == nullptr ? RunnerUp() : step.option->runner_up});
  }
}

}  // namespace opserve
