#include "core/runtime/execution.h"

#include <limits>
#include <ranges>
#include <utility>

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "core/graph/eager_context.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/turns.h"
#include "core/tensor/memory_checks.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {
namespace {

// Whether a plan takes the input as a feed, and not as a constant.
bool IsFed(const Segment::Input& input, const Scope& scope) {
  return scope.Owns(input.id) && !input.by_value;
}

// Packing its weights would keep other requests waiting.
bool IsLarge(const Model& model) { return model.bytes() > size_t{8} << 20; }

absl::Status NotOnAWorker() { return absl::AbortedError("its plan takes long to build"); }

}  // namespace

absl::Status Execution::Run(const Model& model, Scope& scope) {
  root_ = &model;
  memory_ = RequestMemory(scope.fed_bytes());
  result_.tuned = manner_.options.tuned;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, RunGraph(model, scope));
  size_t bytes = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    result_.outputs.emplace_back(model.graph().values[model.graph().outputs[i]].name, outputs[i]);
    bytes += outputs[i].type().bytes();
  }
  result_.plan_fingerprint =
      absl::StrCat(absl::Hex(Checksum(result_.plan_fingerprint), absl::kZeroPad16));
  return CheckOutputSize(bytes, parts_.max_output_bytes);
}

absl::StatusOr<std::vector<Tensor>> Execution::RunGraph(const Model& model, Scope& scope) {
  for (const Segment& segment : model.segments()) {
    ABSL_RETURN_IF_ERROR(place_.turns == nullptr ? place_.cancellation.Check()
                                                 : place_.turns->Check());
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
                  {parts_.allocator, place_.cancellation, parts_.max_loop_iterations, run_body});
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, op.Run());
  size_t next = 0;
  for (const ValueId output : std::views::join(node.outputs)) {
    ABSL_RETURN_IF_ERROR(CheckGuards(outputs[next].buffer()));
    ABSL_RETURN_IF_ERROR(memory_.Hold(outputs[next]));
    scope.Set(output, std::move(outputs[next++]));
  }
  return absl::OkStatus();
}

absl::Status Execution::RunPlanned(const Model& model, const Segment& segment, Scope& scope) {
  const Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const PlanCache::Shared ready, FindPlan(model, segment, scope));
  result_.plan_seconds += watch.seconds();
  ABSL_RETURN_IF_ERROR(memory_.CheckRoomFor(ready->plan));
  Count(*ready);
  std::vector<Tensor> feeds;
  for (const Segment::Input& input : segment.inputs) {
    if (IsFed(input, scope)) feeds.push_back(scope.Get(input.id));
  }
  Floats seconds;
  std::vector<Tensor> outputs;
  const auto run = [&](Worker& worker) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(outputs, worker.Run(ready->plan, feeds, place_.cancellation,
                                              manner_.profile ? &seconds : nullptr));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(place_.turns == nullptr ? run(place_.worker) : place_.turns->Take(run));
  for (size_t i = 0; i < outputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(memory_.Hold(outputs[i]));
    scope.Set(segment.outputs[i], std::move(outputs[i]));
  }
  Report(segment, *ready, seconds);
  return absl::OkStatus();
}

absl::StatusOr<PlanCache::Shared> Execution::FindPlan(const Model& model, const Segment& segment,
                                                      const Scope& scope) {
  const std::string key = PlanKey(model, segment, scope);
  const bool on_worker = place_.turns == nullptr;
  const bool measures = place_.tuning.policy == Tuner::Policy::kMeasure;
  const auto will_do = [&](const ReadyPlan& ready) {
    return !(measures && ready.provisional()) &&
           !(manner_.thorough && ready.notes.short_of_memory) && parts_.planner.IsCurrent(ready);
  };
  bool built = false;
  const auto build = [&]() -> absl::StatusOr<PlanCache::Shared> {
    if (on_worker && model.weights().bytes_made() == 0 && IsLarge(model)) return NotOnAWorker();
    built = true;
    return parts_.planner.Build(key, RecipeOf(model, segment, scope), place_);
  };
  const auto may_wait = [&] {
    if (!on_worker) return place_.turns->Check();
    return IsLarge(model) ? NotOnAWorker() : place_.cancellation.Check();
  };
  absl::StatusOr<PlanCache::Shared> ready =
      parts_.plans.FindOrBuild({key, measures, will_do, build, may_wait});
  if (built && root_->unloaded()) parts_.plans.Drop(root_->handle());
  guessed_ |= ready.ok() ? (*ready)->provisional() : place_.tuning.policy == Tuner::Policy::kDefer;
  if (built && ready.ok() && (*ready)->provisional()) parts_.background->Add(*ready);
  return ready;
}

std::string Execution::PlanKey(const Model& model, const Segment& segment,
                               const Scope& scope) const {
  const PlanOptions& options = manner_.options;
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
      .options = manner_.options,
      .max_output_bytes = last ? parts_.max_output_bytes : std::numeric_limits<size_t>::max()};
  for (const Segment::Input& input : segment.inputs) {
    const Tensor& tensor = scope.Get(input.id);
    recipe.inputs.push_back({tensor.type(), IsFed(input, scope) ? Tensor() : tensor});
  }
  return recipe;
}

void Execution::Count(const ReadyPlan& ready) {
  if (manner_.rehearsal) return;
  const PlanRecord& record = ready.plan.record;
  Accumulate(ready.has_run.exchange(true) ? record.later_lookups : record.first_lookups,
             result_.lookups);
  result_.tuned &= !ready.provisional() && Total(record.later_lookups).misses() == 0;
  result_.saved_seconds += record.saved_seconds;
  for (const auto& item : ready.notes.awaited) ++item->heat;
  if (!ready.notes.entries.empty()) parts_.planner.commons().cache.Use(ready.notes.entries);
}

void Execution::Report(const Segment& segment, const ReadyPlan& ready, const Floats& seconds) {
  if (fingerprints_.insert(ready.fingerprint).second) result_.plan_fingerprint += ready.fingerprint;
  if (!reported_.insert(&segment).second) return;
  const Plan& plan = ready.plan;
  result_.tactics.insert(result_.tactics.end(), plan.record.tactics.begin(),
                         plan.record.tactics.end());
  result_.fallbacks.insert(result_.fallbacks.end(), plan.record.fallbacks.begin(),
                           plan.record.fallbacks.end());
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
