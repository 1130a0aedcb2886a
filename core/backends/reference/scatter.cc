#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/backends/reference/index_walk.h"
#include "core/backends/reference/provider.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/slicing.h"

namespace opserve::reference {
namespace {

enum class Reduction : uint8_t { kAssign, kAdd, kMul, kMax, kMin };

Reduction ReductionFromName(std::string_view name) {
  if (name == "add" || name == "mean") return Reduction::kAdd;
  if (name == "mul" || name == "multiply") return Reduction::kMul;
  if (name == "amax") return Reduction::kMax;
  return name == "amin" ? Reduction::kMin : Reduction::kAssign;
}

double Combine(Reduction reduction, double a, double b) {
  if (reduction == Reduction::kAdd || std::isnan(a) || std::isnan(b)) return a + b;
  if (reduction == Reduction::kMul) return a * b;
  return reduction == Reduction::kMax ? std::max(a, b) : std::min(a, b);
}

// Integers wrap.
int64_t Combine(Reduction reduction, DType dtype, int64_t a, int64_t b) {
  if (reduction == Reduction::kAdd) return static_cast<uint64_t>(a) + static_cast<uint64_t>(b);
  if (reduction == Reduction::kMul) return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  return (InOrder(dtype, a) > InOrder(dtype, b)) == (reduction == Reduction::kMax) ? a : b;
}

// The output, which starts as a copy of the first input.
class Target {
 public:
  Target(const Problem& problem, const KernelArgs& args, size_t updates)
      : dtype_(problem.dtype()), updates_(args.input<char>(updates)), out_(args.output<char>()) {
    std::memcpy(out_, args.inputs[0], problem.output().bytes());
  }

  // Applies `count` updates, from position `from` on, to the elements from `to` on.
  void Update(Reduction reduction, int64_t from, int64_t to, int64_t count = 1) const {
    if (reduction == Reduction::kAssign) {
      const size_t size = SizeOf(dtype_);
      std::copy_n(updates_ + from * size, count * size, out_ + to * size);
      return;
    }
    const Reader old(dtype_, out_);
    const Reader updates(dtype_, updates_);
    for (const int64_t end = to + count; to < end; ++from, ++to) {
      if (IsFloat(dtype_)) {
        StoreFloat(dtype_, out_, to, Combine(reduction, old.Float(to), updates.Float(from)));
      } else {
        StoreInt(dtype_, out_, to, Combine(reduction, dtype_, old.Int(to), updates.Int(from)));
      }
    }
  }

 private:
  DType dtype_;
  const char* updates_;
  char* out_;
};

absl::Status ScatterNd(const Problem& problem, const KernelArgs& args) {
  const Target target(problem, args, 2);
  const Reduction reduction = ReductionFromName(problem.attrs.String("reduction"));
  return ForEachIndexedBlock(problem, args, 0,
                             [&](int64_t packed, int64_t indexed, int64_t elements) {
                               target.Update(reduction, packed, indexed, elements);
                             });
}

// Room to count the values that each element has taken in, where that matters.
size_t CountBytes(const Problem& problem) {
  const bool counts =
      problem.attrs.String("Reduce") == "mean" || !problem.attrs.Bool("Include_self");
  return counts ? problem.output().elements() * sizeof(int64_t) : 0;
}

absl::Status PutAlongAxis(const Problem& problem, const KernelArgs& args) {
  const Target target(problem, args, 2);
  const Reduction reduction = ReductionFromName(problem.attrs.String("Reduce"));
  const Shape value_strides = BroadcastStrides(problem.input(2).shape);
  const std::span counts(static_cast<int64_t*>(args.scratch),
                         CountBytes(problem) / sizeof(int64_t));
  std::ranges::fill(counts, problem.attrs.Bool("Include_self") ? 1 : 0);
  ABSL_RETURN_IF_ERROR(ForEachAlongAxis(problem, args, [&](int64_t position, int64_t indexed) {
    const bool first = !counts.empty() && counts[indexed]++ == 0;
    target.Update(first ? Reduction::kAssign : reduction,
                  StridedOffset(position, problem.input(1).shape, value_strides), indexed);
  }));
  if (problem.attrs.String("Reduce") != "mean") return absl::OkStatus();
  const Reader sums(problem.dtype(), args.outputs[0]);
  const Writer out(problem, args);
  for (int64_t i = 0; i < std::ssize(counts); ++i) {
    if (counts[i] > 1) out.SetFloat(i, sums.Float(i) / counts[i]);
  }
  return absl::OkStatus();
}

Ints BoundsOf(const Problem& problem, const KernelArgs& args, std::string_view slot,
              std::string_view attribute) {
  if (problem.Find(slot) < 0) return problem.attrs.IntList(attribute);
  Ints bounds;
  for (size_t input = 0; input < problem.inputs.size(); ++input) {
    if (problem.inputs[input].slot != slot) continue;
    const Reader reader(problem, args, input);
    for (int64_t i = 0; i < problem.input(input).elements(); ++i) bounds.push_back(reader.Int(i));
  }
  return bounds;
}

// The slice with the axes that the assigned value has.
StridedGather AsAssigned(const SymbolicGather& slice, const Attributes& attrs) {
  const Ints& decreased = attrs.IntList("decrease_axes");
  const int64_t rank = std::ssize(slice.shape);
  StridedGather view{.origin = slice.origin.Pin()};
  for (int64_t axis = 0; axis <= rank; ++axis) {
    for (const int64_t before : attrs.IntList("none_axes")) {
      if (std::min(before, rank) != axis) continue;
      view.shape.push_back(1);
      view.strides.push_back(0);
    }
    if (axis == rank || NamesAxis(decreased, axis, rank)) continue;
    view.shape.push_back(slice.shape[axis].Pin());
    view.strides.push_back(slice.strides[axis].Pin());
  }
  return view;
}

absl::Status SetValue(const Problem& problem, const KernelArgs& args) {
  const SliceBounds bounds{problem.attrs.IntList("axes"),
                           BoundsOf(problem, args, "StartsTensorList", "starts"),
                           BoundsOf(problem, args, "EndsTensorList", "ends"),
                           BoundsOf(problem, args, "StepsTensorList", "steps"),
                           problem.attrs.IntList("decrease_axes"),
                           problem.attrs.String("dialect")};
  ABSL_ASSIGN_OR_RETURN(const SymbolicGather slice, ResolveSlice(problem.input().shape, bounds));
  const auto [origin, shape, strides] = AsAssigned(slice, problem.attrs);
  const Target target(problem, args, 1);
  if (Product(shape) == 0) return absl::OkStatus();
  Shape value = PadToRank(problem.input(1).shape, shape.size());
  while (value.size() > shape.size() && value[0] == 1) value.erase(value.begin());
  if (!std::ranges::equal(value, shape, [](int64_t a, int64_t b) { return a == 1 || a == b; })) {
    return InvalidArgument("the value's shape, ", ToString(problem.input(1).shape),
                           ", does not broadcast to the slice's, ", ToString(shape));
  }
  const Shape value_strides = BroadcastStrides(value);
  const bool rows = !shape.empty() && strides.back() == 1 && value_strides.back() == 1;
  const int64_t run = rows ? shape.back() : 1;
  for (int64_t i = 0, count = Product(shape); i < count; i += run) {
    target.Update(Reduction::kAssign, StridedOffset(i, shape, value_strides),
                  origin + StridedOffset(i, shape, strides), run);
  }
  return absl::OkStatus();
}

absl::Status TensorScatter(const Problem& problem, const KernelArgs& args) {
  const Target target(problem, args, 1);
  const Reader starts(problem, args, 2);
  const Shape& shape = problem.input().shape;
  const int64_t axis = problem.attrs.Int("axis");
  const int64_t capacity = shape[axis];
  const int64_t steps = problem.input(1).shape[axis];
  const int64_t width = ProductAfter(shape, axis);
  const int64_t blocks = ProductBefore(shape, axis);
  const bool circular = problem.attrs.Bool("circular");
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t start = starts.Int(block / (blocks / shape[0]));
    if (start < 0 || (!circular && start > capacity - steps)) {
      return OutOfRange("input Starts holds ", start, ", from which ", steps,
                        " steps do not lie in [0, ", capacity, ")");
    }
    for (int64_t step = 0; step < steps; ++step) {
      target.Update(Reduction::kAssign, (block * steps + step) * width,
                    (block * capacity + (start % capacity + step) % capacity) * width, width);
    }
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterScatterKernels(KernelRegistry& registry) {
  Register(registry, "scatter_nd_add", kAllDTypes, ScatterNd);
  Register(registry, "put_along_axis", kAllDTypes, PutAlongAxis, CountBytes);
  Register(registry, "set_value", kAllDTypes, SetValue);
  Register(registry, "tensor_scatter", kAllDTypes, TensorScatter);
}

}  // namespace opserve::reference
