#include "core/compiler/plan_builder.h"

#include <algorithm>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "core/base/hash.h"
#include "core/compiler/compiled_graph.h"
#include "core/compiler/memory_planner.h"
#include "core/compiler/slow_ops.h"
#include "core/compiler/storage_aliasing.h"

namespace opserve {
namespace {

// Estimates for Plan::bytes. A library's kernel is mostly generated code.
constexpr size_t kBytesPerOp = 2048;
constexpr size_t kBytesPerKernel = 512;
constexpr size_t kBytesPerLibraryKernel = 32768;

Storage::Kind ArenaOf(bool on_host) {
  return on_host ? Storage::Kind::kHostArena : Storage::Kind::kDeviceArena;
}

// Whether the step's output starts with its first input. On the host its kernel must also allow the
// two to be the same memory.
bool Appends(const Problem& problem, const Candidate& kernel, bool on_host) {
  return problem.schema->name() == "concat" && kernel.tactic.outputs[0] == Layout::kPlain &&
         ProductBefore(problem.output().shape, problem.attrs.Int("axis")) == 1 &&
         (!on_host || kernel.tactic.id.starts_with("simd/"));
}

class PlanBuilder {
 public:
  PlanBuilder(std::shared_ptr<const CompiledGraph> compiled, BoundGraph& graph,
              const CompileContext& context, const Plan* previous)
      : compiled_(*compiled),
        graph_(graph),
        context_(context),
        previous_(previous),
        copies_(graph.values.size()) {
    plan_.graph = std::move(compiled);
    plan_.kernels.resize(compiled_.nodes.size());
    plan_.steps.reserve(graph.nodes.size());
    plan_.storages.reserve(graph.values.size());
    for (const ValueId input : graph.inputs) {
      const StorageId storage = AddCopy(input, Layout::kPlain, true);
      plan_.storages[storage].kind = Storage::Kind::kFeed;
      plan_.feeds.push_back(storage);
    }
  }

  // Call it for each node, in the graph's order.
  absl::Status Add(const BoundNode& node, size_t option) {
    if (!node.op->choices.options.empty()) return AddKernel(node, node.op->choices.options[option]);
    if (node.view && node.problem().output().elements() > 0) return AddView(node, *node.view);
    for (const ValueId output : node.outputs) AddCopy(output, Layout::kPlain, true);
    return absl::OkStatus();
  }

  absl::StatusOr<Plan> Finish() && {
    for (const ValueId output : graph_.outputs) {
      ABSL_ASSIGN_OR_RETURN(const StorageId storage, GetOrCreateCopy(output, Layout::kPlain, true));
      Storage::Kind& kind = plan_.storages[storage].kind;
      if (kind == Storage::Kind::kHostArena) kind = Storage::Kind::kResult;
      plan_.outputs.push_back({graph_.values[output].type->WithLayout(Layout::kPlain), storage});
    }
    PlaceStorages(aliasing_, plan_);
    for (const Storage& storage : plan_.storages) {
      if (storage.kind == Storage::Kind::kResult) plan_.result_bytes += storage.bytes;
    }
    plan_.ops = graph_.ops;
    plan_.texts = graph_.texts;
    plan_.record.checksum = Checksum(
        {reinterpret_cast<const char*>(checksums_.data()), checksums_.size() * sizeof(uint64_t)});
    plan_.bytes += plan_.ops.size() * kBytesPerOp + plan_.steps.capacity() * sizeof(Step) +
                   plan_.storages.capacity() * sizeof(Storage) +
                   plan_.kernels.size() * sizeof(PreparedKernel);
    return std::move(plan_);
  }

 private:
  // A value in one layout, on the host or on the device. A value may have several copies.
  struct Copy {
    Layout layout;
    bool on_host;
    StorageId storage;
  };

  // What the steps that run one tactic of one op have in common.
  struct Shared {
    uint64_t checksum = 0;
    size_t counted = 0;  // Its position in PlanRecord::counted.
    StorageAliasing::Chances chances;
    std::shared_ptr<const Kernel> kernel;  // Unless each step packs constants of its own.
    std::optional<Problem> problem;        // For preparing those, with each step's constants.
  };

  absl::Status AddKernel(const BoundNode& node, const KernelOption& option) {
    const Tactic& tactic = option.candidate.tactic;
    const bool on_host = node.op->choices.on_host;
    Shared& shared = SharedOf(*node.op, option);
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Kernel> kernel, KernelFor(node, option, shared));
    Step step{.kind = on_host ? Step::Kind::kHostKernel : Step::Kind::kDeviceKernel,
              .node = node.index,
              .kernel = kernel.get(),
              .option = &option,
              .inputs = Step::Storages(node.inputs.size(), kNoStorage),
              .label = node.label,
              .problem = node.op->query.text};
    if (node.index >= plan_.kernels.size()) plan_.kernels.resize(node.index + 1);
    plan_.kernels[node.index] = {std::move(kernel), node.op, &option};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (step.kernel->has_packed(i)) continue;
      ABSL_ASSIGN_OR_RETURN(step.inputs[i],
                            GetOrCreateCopy(node.inputs[i], tactic.inputs[i], on_host));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      step.outputs.push_back(AddCopy(node.outputs[i], tactic.outputs[i], on_host));
    }
    if (const size_t bytes = step.kernel->scratch_bytes(); bytes > 0) {
      step.scratch = AddStorage({ArenaOf(on_host), bytes});
    }
    if (Appends(node.problem(), option.candidate, on_host)) {
      plan_.storages[step.outputs[0]].prefix = PrefixOf(step.inputs[0]);
    }
    for (const Step::Storages* const ids : {&step.inputs, &step.outputs}) {
      for (const StorageId id : *ids) {
        if (on_host && id != kNoStorage) plan_.storages[id].used_on_host = true;
      }
    }
    if (!context_.reference) aliasing_.AddStep(shared.chances, plan_.steps.size());
    plan_.steps.push_back(std::move(step));
    Record(node, option, shared);
    return absl::OkStatus();
  }

  StorageId PrefixOf(StorageId id) const {
    return plan_.storages[id].kind == Storage::Kind::kFeed ? id : plan_.storages[id].prefix;
  }

  Shared& SharedOf(const BoundOp& op, const KernelOption& option) {
    const auto [entry, is_new] = shared_.try_emplace(&option);
    Shared& shared = entry->second;
    if (!is_new) return shared;
    const Candidate& candidate = option.candidate;
    shared.checksum = Checksum(
        absl::StrCat(op.query.text, " ", candidate.tactic.id, " ", candidate.provider->version()));
    shared.chances = {op, candidate};
    shared.counted = plan_.record.counted.size();
    if (op.choices.lookup) plan_.record.counted.emplace_back(&op, 0);
    return shared;
  }

  // Returns null unless the previous plan ran the node with the same tactic on the same problem.
  std::shared_ptr<const Kernel> PreviousKernel(const BoundNode& node,
                                               const Candidate& candidate) const {
    if (previous_ == nullptr || node.index >= compiled_.nodes.size()) return nullptr;
    const auto& [kernel, op, option] = previous_->kernels[node.index];
    const auto is_sized = [this](ValueId id) {
      return graph_.values[id].constant != nullptr && !compiled_.values[id].constant;
    };
    const bool same = kernel != nullptr &&
                      (op == node.op || op->query.text == node.op->query.text) &&
                      option->candidate.provider == candidate.provider &&
                      option->candidate.tactic.id == candidate.tactic.id;
    if (!same) return nullptr;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_sized(node.inputs[i]) && kernel->has_packed(i)) return nullptr;
    }
    return kernel;
  }

  absl::StatusOr<std::shared_ptr<const Kernel>> KernelFor(const BoundNode& node,
                                                          const KernelOption& option,
                                                          Shared& shared) {
    if (shared.kernel != nullptr) return shared.kernel;
    const Candidate& candidate = option.candidate;
    std::shared_ptr<const Kernel> kernel = PreviousKernel(node, candidate);
    if (kernel == nullptr) {
      ABSL_RETURN_IF_ERROR(context_.cancellation.Check());
      const ExecutionSite site = context_.SiteOf(node.op->choices.on_host);
      ABSL_ASSIGN_OR_RETURN(
          kernel, candidate.provider->Prepare(ProblemOf(node, shared), candidate.tactic,
                                              {site.device, site.stream, *compiled_.weights}));
      plan_.bytes += candidate.backend == Backend::kCpu ? kBytesPerKernel : kBytesPerLibraryKernel;
    }
    bool packs = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) packs = packs || kernel->has_packed(i);
    if (!packs) shared.kernel = kernel;
    return kernel;
  }

  // The op's problem with this node's constants.
  const Problem& ProblemOf(const BoundNode& node, Shared& shared) const {
    const Problem* problem = shared.problem ? &*shared.problem : &node.problem();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Tensor* const constant = graph_.values[node.inputs[i]].constant;
      if (constant == nullptr || constant->data() == problem->inputs[i].constant.data()) continue;
      Problem& copy = shared.problem ? *shared.problem : shared.problem.emplace(*problem);
      copy.inputs[i].constant = *constant;
      problem = &copy;
    }
    return *problem;
  }

  void Record(const BoundNode& node, const KernelOption& option, const Shared& shared) {
    PlanRecord& record = plan_.record;
    if (node.problem().schema->tunable()) record.tactics.push_back(option.candidate.tactic.id);
    if (node.op->choices.fallback &&
        (record.fallbacks.empty() || record.fallbacks.back() != node.label)) {
      record.fallbacks.emplace_back(node.label);
    }
    if (!context_.reference && option.candidate.provider->is_reference() &&
        IsHeavy(node.problem())) {
      record.slow_ops.emplace_back(node.label);
    }
    if (node.op->choices.lookup) ++record.counted[shared.counted].second;
    record.seconds += option.seconds;
    record.saved_seconds += option.saved_seconds;
    checksums_.push_back(shared.checksum);
  }

  absl::Status AddView(const BoundNode& node, View view) {
    const bool on_host = copies_[node.inputs[0]].front().on_host;
    ABSL_ASSIGN_OR_RETURN(const StorageId storage,
                          GetOrCreateCopy(node.inputs[0], view.input, on_host));
    copies_[node.outputs[0]].push_back({view.output, on_host, storage});
    return absl::OkStatus();
  }

  const Copy* FindCopy(ValueId id, Layout layout, bool on_host) const {
    for (const Copy& copy : copies_[id]) {
      if (copy.on_host == on_host &&
          (copy.layout == layout ||
           SameOrder(copy.layout, layout, graph_.values[id].type->shape))) {
        return &copy;
      }
    }
    return nullptr;
  }

  absl::StatusOr<StorageId> GetOrCreateCopy(ValueId id, Layout layout, bool on_host) {
    if (const Copy* copy = FindCopy(id, layout, on_host)) return copy->storage;
    if (graph_.values[id].constant != nullptr) return PlaceConstant(id, layout, on_host);
    if (const Copy* elsewhere = FindCopy(id, layout, !on_host)) return AddTransfer(id, *elsewhere);
    ABSL_ASSIGN_OR_RETURN(const BoundOp* const op,
                          AddReorderOp({id, copies_[id].front().layout, layout}, graph_, context_));
    const BoundNode reorder{op, plan_.kernels.size(), {&id, 1}, {&id, 1}, std::nullopt, "reorder"};
    ABSL_RETURN_IF_ERROR(AddKernel(reorder, op->choices.options[0]));
    return GetOrCreateCopy(id, layout, on_host);
  }

  absl::StatusOr<StorageId> PlaceConstant(ValueId id, Layout layout, bool on_host) {
    const Tensor& constant = *graph_.values[id].constant;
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
    WeightPool& weights = *compiled_.weights;
    Buffer buffer;
    if (on_host && SameOrder(Layout::kPlain, layout, type.shape)) {
      buffer = weights.ReadInPlace(constant);
    } else {
      ABSL_ASSIGN_OR_RETURN(buffer,
                            weights.Get(constant, Name(layout), site.device, type.bytes(), fill));
    }
    if (!compiled_.values[id].constant) plan_.bytes += type.bytes();
    const StorageId storage = AddCopy(id, layout, on_host);
    plan_.storages[storage].kind = Storage::Kind::kConstant;
    plan_.storages[storage].constant = std::move(buffer);
    return storage;
  }

  StorageId AddTransfer(ValueId id, Copy source) {
    const StorageId target = AddCopy(id, source.layout, !source.on_host);
    // A result that is uploaded again must be on the host.
    Storage& read = plan_.storages[source.storage];
    read.used_on_host |= source.on_host && read.kind != Storage::Kind::kFeed;
    plan_.storages[target].prefix = PrefixOf(source.storage);
    plan_.steps.push_back({.kind = source.on_host ? Step::Kind::kUpload : Step::Kind::kDownload,
                           .inputs = {source.storage},
                           .outputs = {target},
                           .label = source.on_host ? "upload" : "download",
                           .problem = graph_.Keep(ToString(*graph_.values[id].type))});
    return target;
  }

  StorageId AddCopy(ValueId id, Layout layout, bool on_host) {
    const StorageId storage = AddStorage({ArenaOf(on_host), graph_.values[id].type->bytes()});
    copies_[id].push_back({layout, on_host, storage});
    return storage;
  }

  StorageId AddStorage(Storage storage) {
    plan_.storages.push_back(std::move(storage));
    return static_cast<StorageId>(plan_.storages.size() - 1);
  }

  const CompiledGraph& compiled_;
  BoundGraph& graph_;
  const CompileContext& context_;
  const Plan* const previous_;
  std::vector<absl::InlinedVector<Copy, 2>> copies_;
  absl::node_hash_map<const KernelOption*, Shared> shared_;
  std::vector<uint64_t> checksums_;
  StorageAliasing aliasing_;
  Plan plan_;
};

}  // namespace

absl::StatusOr<Plan> BuildPlan(std::shared_ptr<const CompiledGraph> compiled, BoundGraph& graph,
                               const KernelAssignment& assignment, const CompileContext& context,
                               const Plan* previous) {
  PlanBuilder builder(std::move(compiled), graph, context, previous);
  for (size_t i = 0; i < assignment.nodes.size(); ++i) {
    const BoundNode& node = assignment.nodes[i];
    if (const absl::Status status = builder.Add(node, assignment.layouts.options[i]);
        !status.ok()) {
      return WithContext(status, node.label);
    }
  }
  return std::move(builder).Finish();
}

}  // namespace opserve
