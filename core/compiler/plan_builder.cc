#include "core/compiler/plan_builder.h"

#include <algorithm>
#include <utility>

#include "core/ops/reorder.h"
#include "core/compiler/memory_planner.h"
#include "core/tensor/memory_checks.h"

namespace opserve {
namespace {

Storage::Kind ArenaOf(bool on_host) {
  return on_host ? Storage::Kind::kHostArena : Storage::Kind::kDeviceArena;
}

}  // namespace

PlanBuilder::PlanBuilder(const TypedGraph& graph, const PlanContext& context, WeightPool& weights,
                         ReorderChooser choose_reorder)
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

absl::Status PlanBuilder::AddKernel(const TypedNode& node, const Choices& choices, size_t option) {
  const Candidate& candidate = choices.options[option].candidate;
  const Tactic& tactic = candidate.tactic;
  const Site site = choices.on_host ? context_.host : context_.site;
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
                          Obtain(node.inputs[i], tactic.inputs[i], choices.on_host));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    step.outputs.push_back(AddCopy(node.outputs[i], tactic.outputs[i], choices.on_host));
  }
  if (const size_t bytes = step.kernel->scratch_bytes(); bytes > 0) {
    step.scratch = AddStorage({ArenaOf(choices.on_host), bytes});
  }
  if (!context_.reference) shared_.Consider(node, candidate, plan_.steps.size());
  plan_.steps.push_back(std::move(step));
  plan_.record.Add(node, choices, option);
  return absl::OkStatus();
}

absl::Status PlanBuilder::AddView(const TypedNode& node, View view) {
  const bool on_host = copies_[node.inputs[0]].front().on_host;
  ABSL_ASSIGN_OR_RETURN(const StorageId storage, Obtain(node.inputs[0], view.input, on_host));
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

absl::StatusOr<StorageId> PlanBuilder::Obtain(ValueId id, Layout layout, bool on_host) {
  if (const Copy* copy = FindCopy(id, layout, on_host)) return copy->storage;
  if (graph_.values[id].constant) return PlaceConstant(id, layout, on_host);
  if (const Copy* elsewhere = FindCopy(id, layout, !on_host)) return AddTransfer(id, *elsewhere);
  ABSL_RETURN_IF_ERROR(AddReorder(id, layout));
  return Obtain(id, layout, on_host);
}

absl::StatusOr<StorageId> PlanBuilder::PlaceConstant(ValueId id, Layout layout, bool on_host) {
  const Tensor& constant = graph_.values[id].constant;
  const TensorType& type = constant.type();
  const Site site = on_host ? context_.host : context_.site;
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
  ABSL_ASSIGN_OR_RETURN(const Choices choices, choose_reorder_(node.problem));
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
                                 std::span<const SharedStorage::Place> places) {
  // One guard comes first in the arena, and one after each value.
  const size_t guard = arena == Storage::Kind::kHostArena && ChecksMemory() ? kGuardBytes : 0;
  std::vector<Lifetime> lifetimes;
  std::vector<int> lifetime_of(plan_.storages.size(), -1);
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const auto touch = [&](StorageId id) {
      if (id == kNoStorage || plan_.storages[id].kind != arena) return;
      id = places[id].whole;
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
    const int lifetime = lifetime_of[places[id].whole];
    if (lifetime < 0) continue;
    plan_.storages[id].offset = guard + layout.offsets[lifetime] + places[id].offset;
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
    ABSL_ASSIGN_OR_RETURN(const StorageId storage, Obtain(output, Layout::kPlain, true));
    Storage::Kind& kind = plan_.storages[storage].kind;
    if (kind == Storage::Kind::kHostArena) kind = Storage::Kind::kResult;
    plan_.outputs.push_back({graph_.values[output].type.WithLayout(Layout::kPlain), storage});
  }
  const std::vector<SharedStorage::Place> places = shared_.Apply(plan_);
  plan_.host_arena_bytes = PlaceInArena(Storage::Kind::kHostArena, places);
  plan_.device_arena_bytes = PlaceInArena(Storage::Kind::kDeviceArena, places);
  return std::move(plan_);
}

}  // namespace opserve
