#include "core/compiler/plan_builder.h"

#include <algorithm>
#include <utility>

#include "core/compiler/memory_planner.h"
#include "core/ops/reorder.h"
#include "core/tensor/memory_checks.h"

namespace opserve {
namespace {

Storage::Kind ArenaOf(bool on_host) {
  return on_host ? Storage::Kind::kHostArena : Storage::Kind::kDeviceArena;
}

void AddToRecord(const TypedNode& node, const KernelChoices& choices, const KernelOption& chosen,
                 PlanRecord& record) {
  const OpSchema& schema = *node.problem.schema;
  if (schema.tunable()) record.tactics.push_back(chosen.candidate.tactic.id);
  if (choices.fallback && (record.fallbacks.empty() || record.fallbacks.back() != node.label)) {
    record.fallbacks.push_back(node.label);
  }
  if (choices.first_lookup) {
    ++record.first_lookups[schema.family()][*choices.first_lookup];
    ++record.later_lookups[schema.family()][choices.later_lookup];
  }
  record.saved_seconds += chosen.saved_seconds;
  absl::StrAppend(&record.versions, chosen.candidate.provider->version(), "\n");
}

}  // namespace

PlanBuilder::PlanBuilder(const TypedGraph& graph, const CompileContext& context,
                         WeightPool& weights, ReorderChooser choose_reorder)
    : graph_(graph),
      context_(context),
      weights_(weights),
      choose_reorder_(choose_reorder),
      copies_(graph.values.size()) {
  for (const ValueId input : graph.inputs) {
    const StorageId storage = AddCopy(input, Layout::kPlain, true);
    plan_.storages[storage].kind = Storage::Kind::kFeed;
    plan_.feeds.push_back(storage);
  }
}

absl::Status PlanBuilder::AddKernel(const TypedNode& node, const KernelChoices& choices,
                                    size_t option) {
  const Candidate& candidate = choices.options[option].candidate;
  const Tactic& tactic = candidate.tactic;
  const ExecutionSite site = context_.SiteOf(choices.on_host);
  Step step{.kind = choices.on_host ? Step::Kind::kHostKernel : Step::Kind::kDeviceKernel,
            .label = node.label,
            .problem = ToString(node.problem),
            .tactic = tactic.id,
            .runner_up = choices.options[option].runner_up};
  ABSL_ASSIGN_OR_RETURN(
      step.kernel,
      candidate.provider->Prepare(node.problem, tactic, {site.device, site.stream, weights_}));
  step.inputs.assign(node.inputs.size(), kNoStorage);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (step.kernel->has_packed(i)) continue;
    ABSL_ASSIGN_OR_RETURN(step.inputs[i],
                          GetOrCreateCopy(node.inputs[i], tactic.inputs[i], choices.on_host));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    step.outputs.push_back(AddCopy(node.outputs[i], tactic.outputs[i], choices.on_host));
  }
  if (const size_t bytes = step.kernel->scratch_bytes(); bytes > 0) {
    step.scratch = AddStorage({ArenaOf(choices.on_host), bytes});
  }
  if (!context_.reference) aliasing_.AddStep(node, candidate, plan_.steps.size());
  plan_.steps.push_back(std::move(step));
  AddToRecord(node, choices, choices.options[option], plan_.record);
  return absl::OkStatus();
}

absl::Status PlanBuilder::AddView(const TypedNode& node, View view) {
  const bool on_host = copies_[node.inputs[0]].front().on_host;
  ABSL_ASSIGN_OR_RETURN(const StorageId storage,
                        GetOrCreateCopy(node.inputs[0], view.input, on_host));
  copies_[node.outputs[0]].push_back({view.output, on_host, storage});
  return absl::OkStatus();
}

void PlanBuilder::AddEmpty(const TypedNode& node) {
  for (const ValueId output : node.outputs) AddCopy(output, Layout::kPlain, true);
}

const PlanBuilder::Copy* PlanBuilder::FindCopy(ValueId id, Layout layout, bool on_host) const {
  const auto found = std::ranges::find_if(copies_[id], [&](const Copy& copy) {
    return copy.on_host == on_host && SameOrder(copy.layout, layout, graph_.values[id].type.shape);
  });
  return found == copies_[id].end() ? nullptr : &*found;
}

absl::StatusOr<StorageId> PlanBuilder::GetOrCreateCopy(ValueId id, Layout layout, bool on_host) {
  if (const Copy* copy = FindCopy(id, layout, on_host)) return copy->storage;
  if (graph_.values[id].constant) return PlaceConstant(id, layout, on_host);
  if (const Copy* elsewhere = FindCopy(id, layout, !on_host)) return AddTransfer(id, *elsewhere);
  ABSL_RETURN_IF_ERROR(AddReorder(id, layout));
  return GetOrCreateCopy(id, layout, on_host);
}

absl::StatusOr<StorageId> PlanBuilder::PlaceConstant(ValueId id, Layout layout, bool on_host) {
  const Tensor& constant = graph_.values[id].constant;
  const TensorType& type = constant.type();
  const ExecutionSite site = context_.SiteOf(on_host);
  const auto fill = [&](void* target) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const Buffer staged,
                          context_.platform.allocator().Allocate(type.bytes(), "weights"));
    ConvertLayout(type.shape, SizeOf(type.dtype), Layout::kPlain, constant.data(), layout,
                  staged.get());
    absl::Status status = site.stream.Upload(staged.get(), target, type.bytes());
    status.Update(site.stream.Synchronize());
    return status;
  };
  Buffer buffer = constant.buffer();
  if (!on_host || !SameOrder(Layout::kPlain, layout, type.shape)) {
    ABSL_ASSIGN_OR_RETURN(buffer,
                          weights_.Get(constant, Name(layout), site.device, type.bytes(), fill));
  }
  const StorageId storage = AddCopy(id, layout, on_host);
  plan_.storages[storage].kind = Storage::Kind::kConstant;
  plan_.storages[storage].constant = std::move(buffer);
  return storage;
}

absl::Status PlanBuilder::AddReorder(ValueId id, Layout layout) {
  const TensorType from = graph_.values[id].type.WithLayout(copies_[id].front().layout);
  const TypedNode node{ReorderProblem(from, layout), {id}, {id}, std::nullopt, "reorder"};
  ABSL_ASSIGN_OR_RETURN(const KernelChoices choices, choose_reorder_(node.problem));
  return AddKernel(node, choices, 0);
}

StorageId PlanBuilder::AddTransfer(ValueId id, Copy source) {
  const StorageId target = AddCopy(id, source.layout, !source.on_host);
  plan_.steps.push_back({.kind = source.on_host ? Step::Kind::kUpload : Step::Kind::kDownload,
                         .inputs = {source.storage},
                         .outputs = {target},
                         .label = source.on_host ? "upload" : "download",
                         .problem = ToString(graph_.values[id].type)});
  return target;
}

StorageId PlanBuilder::AddCopy(ValueId id, Layout layout, bool on_host) {
  const StorageId storage = AddStorage({ArenaOf(on_host), graph_.values[id].type.bytes()});
  copies_[id].push_back({layout, on_host, storage});
  return storage;
}

StorageId PlanBuilder::AddStorage(Storage storage) {
  plan_.storages.push_back(std::move(storage));
  return static_cast<StorageId>(plan_.storages.size() - 1);
}

size_t PlanBuilder::PlaceInArena(Storage::Kind arena,
                                 std::span<const StorageAliasing::Alias> aliases) {
  // With --check-memory, guard bytes start the arena and follow each value.
  const size_t guard = arena == Storage::Kind::kHostArena && ChecksMemory() ? kGuardBytes : 0;
  std::vector<Lifetime> lifetimes;
  std::vector<int> lifetime_of(plan_.storages.size(), -1);
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const auto touch = [&](StorageId id) {
      if (id == kNoStorage || plan_.storages[id].kind != arena) return;
      id = aliases[id].root;
      if (lifetime_of[id] < 0) {
        lifetime_of[id] = static_cast<int>(lifetimes.size());
        lifetimes.push_back({plan_.storages[id].bytes + guard, index, index});
      }
      lifetimes[lifetime_of[id]].last = index;
    };
    const Step& step = plan_.steps[index];
    std::ranges::for_each(step.inputs, touch);
    std::ranges::for_each(step.outputs, touch);
    touch(step.scratch);
  }
  const ArenaLayout layout = PlanArena(lifetimes);
  for (size_t id = 0; id < plan_.storages.size(); ++id) {
    const int lifetime = lifetime_of[aliases[id].root];
    if (lifetime < 0) continue;
    plan_.storages[id].offset = guard + layout.offsets[lifetime] + aliases[id].offset;
  }
  if (guard > 0) {
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      const auto [bytes, first, last] = lifetimes[i];
      plan_.host_slots.push_back({guard + layout.offsets[i], bytes - guard, first, last});
    }
    std::ranges::sort(plan_.host_slots, {}, &Plan::Slot::offset);
  }
  return guard + layout.bytes;
}

absl::StatusOr<Plan> PlanBuilder::Finish() && {
  for (const ValueId output : graph_.outputs) {
    ABSL_ASSIGN_OR_RETURN(const StorageId storage, GetOrCreateCopy(output, Layout::kPlain, true));
    Storage::Kind& kind = plan_.storages[storage].kind;
    if (kind == Storage::Kind::kHostArena) kind = Storage::Kind::kResult;
    plan_.outputs.push_back({graph_.values[output].type.WithLayout(Layout::kPlain), storage});
  }
  const std::vector<StorageAliasing::Alias> aliases = aliasing_.Apply(plan_);
  plan_.host_arena_bytes = PlaceInArena(Storage::Kind::kHostArena, aliases);
  plan_.device_arena_bytes = PlaceInArena(Storage::Kind::kDeviceArena, aliases);
  return std::move(plan_);
}

}  // namespace opserve
