#ifndef OPSERVE_CORE_TENSOR_SHAPE_H_
#define OPSERVE_CORE_TENSOR_SHAPE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace opserve {

using Shape = std::vector<int64_t>;

inline constexpr size_t kMaxRank = 16;

// Small enough that sums and byte counts of valid tensors cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 44;

// Whether the dimensions, with each 0 counted as 1, multiply to at most kMaxElements.
bool WithinElementLimit(std::span<const int64_t> shape);

// The functions below expect shapes within that limit.
int64_t Product(std::span<const int64_t> dims);
int64_t ProductBefore(const Shape& shape, int64_t axis);
int64_t ProductAfter(const Shape& shape, int64_t axis);

// Strides count elements, not bytes.
Shape RowMajorStrides(const Shape& shape);

// As RowMajorStrides, but 0 along dimensions of size 1.
Shape BroadcastStrides(const Shape& shape);

// The offset, under `strides`, of the element at row-major position `index` of `shape`.
int64_t StridedOffset(int64_t index, const Shape& shape, const Shape& strides);

// result[i] = values[order[i]].
Shape Permute(const Shape& values, std::span<const int64_t> order);

// Such as "[1,3,224,224]".
std::string ToString(const Shape& dims);

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_SHAPE_H_
