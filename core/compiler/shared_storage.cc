#include "core/compiler/shared_storage.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/ops/channels_last.h"
#include "core/compiler/passes/strided_view.h"

namespace opserve {
namespace {

// A cache line, and the widest vector.
constexpr size_t kHostAlignment = 64;

// In bytes. Unset unless the box is one run of the tensor's memory.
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
  const bool joins = IsOp(node, "concat");
  std::vector<Box> boxes;
  if (!joins && !IsOp(node, "split")) {
    if (std::optional<Box> box = BoxOf(node, node.outputs[0])) boxes.push_back(*std::move(box));
    return boxes;
  }
  const int64_t axis = problem.attrs.Int("axis");
  Shape firsts(problem.input().rank(), 0);
  for (size_t i = 0; i < (joins ? node.inputs : node.outputs).size(); ++i) {
    boxes.push_back({firsts, (joins ? problem.input(i) : problem.outputs[i]).shape});
    firsts[axis] += boxes.back().sizes[axis];
  }
  return boxes;
}

// Each hop also shortens the way for the storages that come through this one.
void Flatten(std::vector<SharedStorage::Place>& places) {
  for (bool moved = true; std::exchange(moved, false);) {
    for (SharedStorage::Place& place : places) {
      const SharedStorage::Place outer = places[place.whole];
      if (outer.whole == place.whole) continue;
      place = {outer.whole, outer.offset + place.offset};
      moved = true;
    }
  }
}

}  // namespace

void SharedStorage::Consider(const TypedNode& node, const Candidate& kernel, size_t step) {
  const Problem& problem = node.problem;
  if (!problem.pointwise) {
    ConsiderCopy(node, kernel.tactic, step);
    return;
  }
  // The first of a chain's steps already writes the output, so only its inputs can be there.
  const size_t inputs = problem.epilogue[0].binary() ? 2 : 1;
  for (size_t input = 0; kernel.backend == Backend::kCpu && input < inputs; ++input) {
    if (problem.input(input).shape == problem.output().shape) overwrites_.push_back({step, input});
  }
}

void SharedStorage::ConsiderCopy(const TypedNode& node, const Tactic& tactic, size_t step) {
  const std::vector<Box> boxes = PiecesOf(node);
  if (boxes.empty() || !node.problem.epilogue.empty()) return;
  Copy copy{step, IsOp(node, "concat")};
  const TensorType& whole = copy.joins ? node.problem.output() : node.problem.input();
  const Layout layout = (copy.joins ? tactic.outputs : tactic.inputs)[0];
  for (size_t i = 0; i < boxes.size(); ++i) {
    const std::optional<size_t> offset = OffsetOf(boxes[i], whole, layout);
    if (!offset || (copy.joins ? tactic.inputs : tactic.outputs)[i] != layout) return;
    copy.offsets.push_back(*offset);
  }
  copies_.push_back(std::move(copy));
}

// Leaves the steps in their places, without operands.
void SharedStorage::RemoveCopies(Plan& plan, std::vector<Place>& places) const {
  for (const auto& [index, joins, offsets] : copies_) {
    Step& step = plan.steps[index];
    const StorageId whole = (joins ? step.outputs : step.inputs)[0];
    const std::vector<StorageId>& pieces = joins ? step.inputs : step.outputs;
    const bool on_host = step.kind == Step::Kind::kHostKernel;
    const auto in_arena = [&](StorageId id) {
      return id != kNoStorage && plan.storages[id].kind == (on_host ? Storage::Kind::kHostArena
                                                                    : Storage::Kind::kDeviceArena);
    };
    bool fits = in_arena(whole);
    absl::flat_hash_set<StorageId> seen;
    for (size_t i = 0; fits && i < pieces.size(); ++i) {
      fits = in_arena(pieces[i]) && places[pieces[i]].whole == pieces[i] &&
             seen.insert(pieces[i]).second &&
             offsets[i] % (on_host ? kHostAlignment : kAlignment) == 0;
    }
    if (!fits) continue;
    for (size_t i = 0; i < pieces.size(); ++i) places[pieces[i]] = {whole, offsets[i]};
    step.inputs.clear();
    step.outputs.clear();
  }
}

void SharedStorage::PlaceOverwrites(const Plan& plan, std::vector<Place>& places) const {
  std::vector<size_t> last_use(places.size());
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    for (const StorageId id : plan.steps[index].inputs) {
      if (id != kNoStorage) last_use[places[id].whole] = index;
    }
  }
  // Only what is its own whole so far moves, so one more hop finds any storage's place.
  const auto whole_of = [&](StorageId id) { return places[places[id].whole].whole; };
  for (const auto [index, position] : overwrites_) {
    const Step& step = plan.steps[index];
    const StorageId output = step.outputs[0];
    const StorageId whole = whole_of(step.inputs[position]);
    const auto shares = [&](StorageId id) { return whole_of(id) == whole; };
    if (plan.storages[whole].kind != Storage::Kind::kHostArena || last_use[whole] != index ||
        plan.storages[output].kind != Storage::Kind::kHostArena || places[output].whole != output ||
        plan.storages[output].bytes != plan.storages[whole].bytes ||
        std::ranges::count_if(step.inputs, shares) != 1) {
      continue;
    }
    places[output].whole = whole;
    last_use[whole] = last_use[output];
  }
}

std::vector<SharedStorage::Place> SharedStorage::Apply(Plan& plan) const {
  std::vector<Place> places;
  for (StorageId id = 0; id < std::ssize(plan.storages); ++id) places.push_back({id, 0});
  RemoveCopies(plan, places);
  Flatten(places);
  PlaceOverwrites(plan, places);
  Flatten(places);
  std::erase_if(plan.steps, [](const Step& step) { return step.outputs.empty(); });
  return places;
}

}  // namespace opserve
