#include "core/compiler/storage_aliasing.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/compiler/passes/strided_view.h"
#include "core/ops/channels_last.h"

namespace opserve {
namespace {

// A cache line, and the widest vector.
constexpr size_t kHostAlignment = 64;

// Returns the box's offset in bytes, or nothing if the box is not contiguous in the tensor's
// memory.
std::optional<size_t> OffsetOf(Box box, TensorType whole, Layout layout) {
  if (layout == Layout::kChannelsLast) {
    for (Shape* dims : {&box.firsts, &box.sizes, &whole.shape}) *dims = Permute(*dims, kNchwToNhwc);
  } else if (layout != Layout::kPlain) {
    const int64_t lanes = Lanes(layout, whole.shape[1]);
    for (Shape* dims : {&box.firsts, &box.sizes, &whole.shape}) {
      if ((*dims)[1] % lanes != 0) return {};
      (*dims)[1] /= lanes;
      (*dims)[3] *= lanes;
    }
  }
  const Shape strides = RowMajorStrides(whole.shape);
  const StridedView view(0, box.sizes, strides);
  if (Product(box.sizes) == 0 || view != StridedView::Whole(Product(box.sizes))) return {};
  return std::inner_product(strides.begin(), strides.end(), box.firsts.begin(), int64_t{0}) *
         SizeOf(whole.dtype);
}

std::vector<Box> PiecesOf(const TypedNode& node) {
  const Problem& problem = node.problem;
  const bool is_concat = IsOp(node, "concat");
  std::vector<Box> boxes;
  if (!is_concat && !IsOp(node, "split")) {
    if (std::optional<Box> box = BoxOf(node, node.outputs[0])) boxes.push_back(*std::move(box));
    return boxes;
  }
  const int64_t axis = problem.attrs.Int("axis");
  Shape firsts(problem.input().rank(), 0);
  for (size_t i = 0; i < (is_concat ? node.inputs : node.outputs).size(); ++i) {
    boxes.push_back({firsts, (is_concat ? problem.input(i) : problem.outputs[i]).shape});
    firsts[axis] += boxes.back().sizes[axis];
  }
  return boxes;
}

// Follows each chain of aliases to its end, so that every alias names an outermost storage.
void Flatten(std::vector<StorageAliasing::Alias>& aliases) {
  for (bool moved = true; std::exchange(moved, false);) {
    for (StorageAliasing::Alias& alias : aliases) {
      const StorageAliasing::Alias outer = aliases[alias.root];
      if (outer.root == alias.root) continue;
      alias = {outer.root, outer.offset + alias.offset};
      moved = true;
    }
  }
}

}  // namespace

void StorageAliasing::AddStep(const TypedNode& node, const Candidate& kernel, size_t step) {
  const Problem& problem = node.problem;
  if (!problem.pointwise) {
    AddCopyStep(node, kernel.tactic, step);
    return;
  }
  // The first op of a fused chain already writes the output, so only that op's inputs may be
  // overwritten.
  const size_t inputs = problem.epilogue[0].binary() ? 2 : 1;
  for (size_t input = 0; kernel.backend == Backend::kCpu && input < inputs; ++input) {
    if (problem.input(input).shape == problem.output().shape)
      in_place_steps_.push_back({step, input});
  }
}

void StorageAliasing::AddCopyStep(const TypedNode& node, const Tactic& tactic, size_t step) {
  const std::vector<Box> boxes = PiecesOf(node);
  if (boxes.empty() || !node.problem.epilogue.empty()) return;
  CopyStep copy{step, IsOp(node, "concat")};
  const TensorType& whole = copy.is_concat ? node.problem.output() : node.problem.input();
  const Layout layout = (copy.is_concat ? tactic.outputs : tactic.inputs)[0];
  for (size_t i = 0; i < boxes.size(); ++i) {
    const std::optional<size_t> offset = OffsetOf(boxes[i], whole, layout);
    if (!offset || (copy.is_concat ? tactic.inputs : tactic.outputs)[i] != layout) return;
    copy.offsets.push_back(*offset);
  }
  copies_.push_back(std::move(copy));
}

// Only clears the operands of a removed step, so that the indices of steps stay valid.
void StorageAliasing::RemoveCopies(Plan& plan, std::vector<Alias>& aliases) const {
  for (const auto& [index, is_concat, offsets] : copies_) {
    Step& step = plan.steps[index];
    const StorageId whole = (is_concat ? step.outputs : step.inputs)[0];
    const std::vector<StorageId>& pieces = is_concat ? step.inputs : step.outputs;
    const bool on_host = step.kind == Step::Kind::kHostKernel;
    const auto in_arena = [&](StorageId id) {
      return id != kNoStorage && plan.storages[id].kind == (on_host ? Storage::Kind::kHostArena
                                                                    : Storage::Kind::kDeviceArena);
    };
    bool fits = in_arena(whole);
    absl::flat_hash_set<StorageId> seen;
    for (size_t i = 0; fits && i < pieces.size(); ++i) {
      fits = in_arena(pieces[i]) && aliases[pieces[i]].root == pieces[i] &&
             seen.insert(pieces[i]).second &&
             offsets[i] % (on_host ? kHostAlignment : kAlignment) == 0;
    }
    if (!fits) continue;
    for (size_t i = 0; i < pieces.size(); ++i) aliases[pieces[i]] = {whole, offsets[i]};
    step.inputs.clear();
    step.outputs.clear();
  }
}

void StorageAliasing::AliasInPlaceSteps(const Plan& plan, std::vector<Alias>& aliases) const {
  std::vector<size_t> last_use(aliases.size());
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    for (const StorageId id : plan.steps[index].inputs) {
      if (id != kNoStorage) last_use[aliases[id].root] = index;
    }
  }
  // The loop below gives aliases only to roots, so two lookups always reach the current root.
  const auto root_of = [&](StorageId id) { return aliases[aliases[id].root].root; };
  for (const auto [index, position] : in_place_steps_) {
    const Step& step = plan.steps[index];
    const StorageId output = step.outputs[0];
    const StorageId root = root_of(step.inputs[position]);
    const auto shares = [&](StorageId id) { return root_of(id) == root; };
    if (plan.storages[root].kind != Storage::Kind::kHostArena || last_use[root] != index ||
        plan.storages[output].kind != Storage::Kind::kHostArena || aliases[output].root != output ||
        plan.storages[output].bytes != plan.storages[root].bytes ||
        std::ranges::count_if(step.inputs, shares) != 1) {
      continue;
    }
    aliases[output].root = root;
    last_use[root] = last_use[output];
  }
}

std::vector<StorageAliasing::Alias> StorageAliasing::Apply(Plan& plan) const {
  std::vector<Alias> aliases;
  for (StorageId id = 0; id < std::ssize(plan.storages); ++id) aliases.push_back({id, 0});
  RemoveCopies(plan, aliases);
  Flatten(aliases);
  AliasInPlaceSteps(plan, aliases);
  Flatten(aliases);
  std::erase_if(plan.steps, [](const Step& step) { return step.outputs.empty(); });
  return aliases;
}

}  // namespace opserve
