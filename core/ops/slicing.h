#ifndef OPSERVE_CORE_OPS_SLICING_H_
#define OPSERVE_CORE_OPS_SLICING_H_

#include <string>

#include "core/base/status.h"
#include "core/graph/attribute.h"
#include "core/ops/gather.h"

namespace opserve {

// A range along each of some axes. Negative bounds count from the end, and all are clamped.
struct SliceBounds {
  Ints axes;  // If empty, the first axes, one per start.
  Dims starts;
  Dims ends;
  Ints steps;           // If empty, all 1.
  Ints decreased;       // Axes along which the range is a single index.
  std::string dialect;  // A value of SliceDialectAttr.
};

// Where the slice lies in a plain tensor. Decreased axes remain, with size 1.
absl::StatusOr<SymbolicGather> ResolveSlice(const Dims& shape, const SliceBounds& bounds);

// Whether `axes` holds `axis`, counted from either end.
bool NamesAxis(const Ints& axes, int64_t axis, int64_t rank);

// `values` without those at `axes`, which lie in [-size, size).
Dims WithoutAxes(const Dims& values, const Ints& axes);

// Runtimes disagree on two cases of bounds under a negative step.
AttrSpec SliceDialectAttr();

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_SLICING_H_
