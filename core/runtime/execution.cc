#include "core/runtime/execution.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "core/autotune/cache/tuning_cache.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "core/graph/eager_context.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/time_slicer.h"
#include "core/tensor/memory_checks.h"

namespace opserve {
namespace {

// Whether a plan takes the input as a feed, and not as a constant.
bool IsFed(const Segment::Input& input, const Scope& scope) {
  return scope.Owns(input.id) && !input.by_value;
}

// Packing a large model's weights on a worker would keep other requests waiting.
bool IsLarge(const Model& model) { return model.bytes() > size_t{8} << 20; }

// ABORTED makes the engine start the request again on the calling thread.
absl::Status SlowBuild() { return absl::AbortedError("its plan takes long to build"); }

}  // namespace

absl::Status Execution::Run(const Model& model, Scope& scope) {
  root_ = &model;
  memory_ = RequestMemory(scope.fed_bytes());
  result_.tuned = options_.plan.tuned;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, RunGraph(model, scope));
  size_t bytes = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    result_.outputs.emplace_back(model.graph().values[model.graph().outputs[i]].name, outputs[i]);
    bytes += outputs[i].type().bytes();
  }
  result_.plan_fingerprint =
      absl::StrCat(absl::Hex(Checksum(result_.plan_fingerprint), absl::kZeroPad16));
  return CheckOutputSize(bytes, deps_.max_output_bytes);
}

absl::StatusOr<std::vector<Tensor>> Execution::RunGraph(const Model& model, Scope& scope) {
  for (const Segment& segment : model.segments()) {
    ABSL_RETURN_IF_ERROR(planning_.slicer == nullptr ? planning_.cancellation.Check()
                                                     : planning_.slicer->Check());
    const Node& first = model.graph().nodes[segment.begin];
    ABSL_RETURN_IF_ERROR(first.schema->eager()
                             ? WithContext(RunEager(model, segment.begin, scope), first.label)
                             : RunPlanned(model, segment, scope));
  }
  std::vector<Tensor> outputs;
  for (const ValueId output : model.graph().outputs) outputs.push_back(scope.Get(output));
  return outputs;
}

absl::Status Execution::RunEager(const Model& model, size_t index, Scope& scope) {
  const Node& node = model.graph().nodes[index];
  std::vector<std::vector<Tensor>> inputs(node.inputs.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    for (const ValueId input : node.inputs[slot]) inputs[slot].push_back(scope.Get(input));
  }
  const auto run_body =
      [&](size_t which, std::span<const Tensor> arguments) -> absl::StatusOr<std::vector<Tensor>> {
    const Model& body = model.body(index, which);
    ABSL_ASSIGN_OR_RETURN(Scope inner, Scope::ForBody(body, arguments));
    return RunGraph(body, inner);
  };
  EagerContext op(node, std::move(inputs),
                  {deps_.allocator, planning_.cancellation, deps_.max_loop_iterations, run_body});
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
  ABSL_ASSIGN_OR_RETURN(const PlanPtr cached, FindPlan(model, segment, scope));
  result_.plan_seconds += watch.seconds();
  ABSL_RETURN_IF_ERROR(memory_.CheckRoomFor(cached->plan));
  CountLookups(*cached);
  std::vector<Tensor> feeds;
  for (const Segment::Input& input : segment.inputs) {
    if (IsFed(input, scope)) feeds.push_back(scope.Get(input.id));
  }
  Floats seconds;
  std::vector<Tensor> outputs;
  const auto run = [&](Worker& worker) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(outputs, worker.Run(cached->plan, feeds, planning_.cancellation,
                                              options_.profile ? &seconds : nullptr));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(planning_.slicer == nullptr ? run(planning_.worker)
                                                   : planning_.slicer->RunOnWorker(run));
  for (size_t i = 0; i < outputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(memory_.Track(outputs[i]));
    scope.Set(segment.outputs[i], std::move(outputs[i]));
  }
  AddToResult(segment, *cached, seconds);
  return absl::OkStatus();
}

absl::StatusOr<PlanPtr> Execution::FindPlan(const Model& model, const Segment& segment,
                                            const Scope& scope) {
  const std::string key = PlanKey(model, segment, scope);
  const bool on_worker = planning_.slicer == nullptr;
  const bool measures = planning_.tuning.policy == Tuner::Policy::kMeasure;
  const auto is_usable = [&](const CachedPlan& cached) {
    return !(measures && cached.provisional()) &&
           !(options_.measure_first && cached.dependencies.short_of_memory) &&
           deps_.planner.IsCurrent(cached);
  };
  bool built = false;
  const auto build = [&]() -> absl::StatusOr<PlanPtr> {
    if (on_worker && model.weights().bytes_made() == 0 && IsLarge(model)) return SlowBuild();
    built = true;
    return deps_.planner.Build(key, RecipeOf(model, segment, scope), planning_);
  };
  const auto keep_waiting = [&] {
    if (!on_worker) return planning_.slicer->Check();
    return IsLarge(model) ? SlowBuild() : planning_.cancellation.Check();
  };
  absl::StatusOr<PlanPtr> cached =
      deps_.plans.FindOrBuild({key, measures, is_usable, build, keep_waiting});
  if (built && root_->unloaded()) deps_.plans.EraseByPrefix(root_->handle());
  unverified_ |=
      cached.ok() ? (*cached)->provisional() : planning_.tuning.policy == Tuner::Policy::kDefer;
  if (built && cached.ok() && (*cached)->provisional()) deps_.background->Add(*cached);
  return cached;
}

std::string Execution::PlanKey(const Model& model, const Segment& segment,
                               const Scope& scope) const {
  const PlanOptions& options = options_.plan;
  std::string key =
      absl::StrCat(model.handle(), " ", segment.begin, " ", options.device->info().name(), " ",
                   static_cast<int>(options.backend), options.reference ? " reference" : "",
                   options.tuned ? " tuned " : " ", static_cast<int>(options.precision),
                   options.deterministic ? " deterministic" : "");
  for (const Segment::Input& input : segment.inputs) {
    if (!scope.Owns(input.id)) continue;
    const Tensor& tensor = scope.Get(input.id);
    absl::StrAppend(&key, " ", input.id, "=", ToString(tensor.type()),
                    input.by_value ? tensor.bytes() : "");
  }
  return key;
}

PlanRecipe Execution::RecipeOf(const Model& model, const Segment& segment,
                               const Scope& scope) const {
  const bool last = &segment == &root_->segments().back();
  PlanRecipe recipe{
      .owner = root_->weak_from_this(),
      .model = &model,
      .segment = &segment,
      .options = options_.plan,
      .max_output_bytes = last ? deps_.max_output_bytes : std::numeric_limits<size_t>::max()};
  for (const Segment::Input& input : segment.inputs) {
    const Tensor& tensor = scope.Get(input.id);
    recipe.inputs.push_back({tensor.type(), IsFed(input, scope) ? Tensor() : tensor});
  }
  return recipe;
}

void Execution::CountLookups(const CachedPlan& cached) {
  if (options_.warm_up) return;
  const PlanRecord& record = cached.plan.record;
  Accumulate(cached.has_run.exchange(true) ? record.later_lookups : record.first_lookups,
             result_.lookups);
  result_.tuned &= !cached.provisional() && Total(record.later_lookups).misses() == 0;
  result_.saved_seconds += record.saved_seconds;
  for (const auto& item : cached.dependencies.pending) ++item->run_count;
  if (!cached.dependencies.entries.empty())
    deps_.planner.tuning_state().cache.Use(cached.dependencies.entries);
}

void Execution::AddToResult(const Segment& segment, const CachedPlan& cached,
                            const Floats& seconds) {
  const std::string& fingerprint = cached.fingerprint;
  if (fingerprints_.insert(fingerprint).second) result_.plan_fingerprint += fingerprint;
  if (!reported_.insert(&segment).second) return;
  const Plan& plan = cached.plan;
  std::ranges::copy(plan.record.tactics, std::back_inserter(result_.tactics));
  std::ranges::copy(plan.record.fallbacks, std::back_inserter(result_.fallbacks));
  for (size_t i = 0; i < seconds.size(); ++i) {
    const Step& step = plan.steps[i];
    result_.steps.push_back({step.label, step.problem, step.tactic, seconds[i], step.runner_up});
  }
}

absl::Status CheckOutputSize(size_t bytes, size_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return ResourceExhausted("the outputs take ", FormatBytes(bytes), ", past the limit of ",
                           FormatBytes(limit), " (--max-message-size)");
}

}  // namespace opserve
