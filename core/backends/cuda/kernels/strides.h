#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_STRIDES_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_STRIDES_H_

#include <cstdint>

#include "core/backends/cuda/kernels/indexer.h"
#include "core/tensor/tensor.h"

// Host code that works out the strides with which kernels read their operands.

namespace opserve::cuda {

// One value for each axis, in the order in which the axes lie in memory: plain or channels last.
Shape InMemoryOrder(const Shape& values, Layout layout);
int64_t AxisInMemory(int64_t axis, Layout layout);

// The elements at `strides`, taken row-major in `shape`.
struct StridedRange {
  Shape shape;
  Shape strides;
};

// Reads an input at the positions of an output, to which it broadcasts. Both are in `layout`.
StridedRange BroadcastRange(const Shape& input, const Shape& output, Layout layout);

// Returns the same range with as few axes as possible, but at least one.
StridedRange Simplify(const StridedRange& range);

bool FitsIndexer(const StridedRange& range);
Indexer MakeIndexer(const StridedRange& range);

// Describes an input that is read in packs of `width` elements, and whose range starts `origin`
// elements into an aligned buffer. `data` is left null.
Source MakeSource(const StridedRange& range, int width, int64_t origin = 0);

// The largest power of two, up to kPackBytes, that divides `bytes`.
int UnitBytes(int64_t bytes);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_STRIDES_H_
