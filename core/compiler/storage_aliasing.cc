#include "core/compiler/storage_aliasing.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/ops/channels_last.h"

namespace opserve {
namespace {

// A cache line, and the widest vector.
constexpr size_t kHostAlignment = 64;

// Returns the box's offset in bytes, or nothing if the box is not contiguous in the tensor's
// memory.
std::optional<size_t> OffsetOf(BoundOp::Piece box, TensorType whole, Layout layout) {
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
  // After its first axis of more than one element, the box must take everything.
  const auto first = std::ranges::find_if(box.sizes, [](int64_t size) { return size != 1; });
  const auto rest = std::min(first - box.sizes.begin() + 1, std::ssize(box.sizes));
  if (Product(box.sizes) == 0 ||
      !std::equal(box.sizes.begin() + rest, box.sizes.end(), whole.shape.begin() + rest)) {
    return {};
  }
  const Shape strides = RowMajorStrides(whole.shape);
  return std::inner_product(strides.begin(), strides.end(), box.firsts.begin(), int64_t{0}) *
         SizeOf(whole.dtype);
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

StorageAliasing::Chances::Chances(const BoundOp& op, const Candidate& kernel) {
  const Problem& problem = op.query.problem;
  if (problem.pointwise) {
    // The first op of a fused chain already writes the output, so only that op's inputs may be
    // overwritten.
    const size_t inputs = problem.epilogue[0].binary() ? 2 : 1;
    for (size_t input = 0; kernel.backend == Backend::kCpu && input < inputs; ++input) {
      if (problem.input(input).shape == problem.output().shape)
        overwritable_inputs.push_back(input);
    }
  }
  if (op.pieces.empty()) return;
  const Tactic& tactic = kernel.tactic;
  is_concat = problem.schema->name() == "concat";
  const TensorType& whole = is_concat ? problem.output() : problem.input();
  const Layout layout = (is_concat ? tactic.outputs : tactic.inputs)[0];
  for (size_t i = 0; i < op.pieces.size(); ++i) {
    const std::optional<size_t> offset = OffsetOf(op.pieces[i], whole, layout);
    if (!offset || (is_concat ? tactic.inputs : tactic.outputs)[i] != layout) {
      offsets.clear();
      return;
    }
    offsets.push_back(*offset);
  }
}

void StorageAliasing::AddStep(const Chances& chances, size_t step) {
  if (!chances.offsets.empty()) copies_.push_back({step, &chances});
  for (const size_t input : chances.overwritable_inputs) in_place_steps_.push_back({step, input});
}

// Only clears the operands of a removed step, so that the indices of steps stay valid.
void StorageAliasing::RemoveCopies(Plan& plan, std::vector<Alias>& aliases) const {
  for (const auto [index, chances] : copies_) {
    const bool is_concat = chances->is_concat;
    const std::vector<size_t>& offsets = chances->offsets;
    Step& step = plan.steps[index];
    const StorageId whole = (is_concat ? step.outputs : step.inputs)[0];
    const Step::Storages& pieces = is_concat ? step.inputs : step.outputs;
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
    plan.storages[whole].nested = true;
    for (size_t i = 0; i < pieces.size(); ++i) {
      aliases[pieces[i]] = {whole, offsets[i]};
      plan.storages[pieces[i]].nested = true;
    }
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
  aliases.reserve(plan.storages.size());
  for (StorageId id = 0; id < std::ssize(plan.storages); ++id) aliases.push_back({id, 0});
  RemoveCopies(plan, aliases);
  Flatten(aliases);
  AliasInPlaceSteps(plan, aliases);
  Flatten(aliases);
  std::erase_if(plan.steps, [](const Step& step) { return step.outputs.empty(); });
  return aliases;
}

}  // namespace opserve
