#include "core/ops/slicing.h"

#include <algorithm>
#include <numeric>

#include "core/base/numbers.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

struct AxisRange {
  Dim first = 0;
  Dim count = 0;
  int64_t step = 1;
};

Dim Clamp(Dim value, Dim low, Dim high) { return Min(Max(value, low), high); }

AxisRange ResolveRange(Dim size, Dim start, Dim end, int64_t step, std::string_view dialect) {
  if (size == 0) return {};
  const auto wrap = [size](Dim bound) {
    return bound < 0 ? Max(bound, -2 * kMaxElements) + size : bound;
  };
  if (step > size) step = size.Pin();
  if (step < -size) step = -size.Pin();
  if (step > 0) {
    const Dim first = Clamp(wrap(start), 0, size);
    return {first, CeilDiv(Clamp(wrap(end), first, size) - first, step), step};
  }
  const Dim first = Clamp(wrap(start), dialect == "numpy" ? -1 : 0, size - 1);
  if (dialect != "paddle2" || end != -1) end = wrap(end);
  return {first, CeilDiv(first - Clamp(end, -1, first), -step), step};
}

}  // namespace

bool NamesAxis(const Ints& axes, int64_t axis, int64_t rank) {
  return std::ranges::count(axes, axis) + std::ranges::count(axes, axis - rank) > 0;
}

absl::StatusOr<SymbolicGather> ResolveSlice(const Dims& shape, const SliceBounds& bounds) {
  const int64_t rank = std::ssize(shape);
  Ints axes = bounds.axes;
  if (axes.empty()) {
    axes.resize(bounds.starts.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (bounds.starts.size() != axes.size() || bounds.ends.size() != axes.size()) {
    return InvalidArgument("attributes 'axes', 'starts' and 'ends' must be equally long, not ",
                           axes.size(), ", ", bounds.starts.size(), " and ", bounds.ends.size());
  }
  if (!bounds.steps.empty() && bounds.steps.size() != axes.size()) {
    return InvalidArgument("there are ", bounds.steps.size(), " steps for ", axes.size(), " axes");
  }
  const Dims strides = RowMajorStrides(shape);
  SymbolicGather slice{0, shape, strides};
  Dims firsts(rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("axes", axes[i], rank));
    const int64_t step = bounds.steps.empty() ? 1 : bounds.steps[i];
    if (step == 0) return InvalidArgument("the step along axis ", axis, " is 0");
    // Paddle writes x[i] as the range from i to i + 1, even where i turns out to be -1.
    const bool last = step > 0 && NamesAxis(bounds.decreased, axis, rank) &&
                      bounds.starts[i] == -1 && bounds.ends[i] == 0;
    const AxisRange range = ResolveRange(shape[axis], bounds.starts[i],
                                         last ? shape[axis] : bounds.ends[i], step, bounds.dialect);
    firsts[axis] = range.first;
    slice.shape[axis] = range.count;
    slice.strides[axis] = strides[axis] * range.step;
  }
  for (const int64_t given : bounds.decreased) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("decrease_axis", given, rank));
    if (slice.shape[axis] != 1) {
      return OutOfRange("attribute 'decrease_axis' removes axis ", axis,
                        ", of which the bounds keep ", slice.shape[axis], " elements instead of 1");
    }
  }
  slice.origin = std::inner_product(firsts.begin(), firsts.end(), strides.begin(), Dim(0));
  return slice;
}

Dims WithoutAxes(const Dims& values, const Ints& axes) {
  Dims kept;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (!NamesAxis(axes, i, std::ssize(values))) kept.push_back(values[i]);
  }
  return kept;
}

AttrSpec SliceDialectAttr() {
  return StringAttr("dialect",
                    "Under a negative step, an end of -1 lies before the first element in paddle2 "
                    "alone, and a start before the first gives nothing in numpy (and Paddle 3) "
                    "alone. Paddle has no such attribute.")
      .Default("paddle2")
      .OneOf({"paddle2", "numpy", "onnx"});
}

}  // namespace opserve
