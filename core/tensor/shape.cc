#include "core/tensor/shape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace opserve {

bool WithinElementLimit(std::span<const int64_t> shape) {
  int64_t product = 1;
  for (const int64_t dim : shape) {
    if (dim > kMaxElements / product) return false;
    product *= std::max<int64_t>(dim, 1);
  }
  return true;
}

int64_t Product(std::span<const int64_t> dims) {
  int64_t product = 1;
  for (const int64_t dim : dims) product *= dim;
  return product;
}

int64_t ProductBefore(const Shape& shape, int64_t axis) {
  return Product(std::span(shape).first(axis));
}

int64_t ProductAfter(const Shape& shape, int64_t axis) {
  return Product(std::span(shape).subspan(axis + 1));
}

Shape RowMajorStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Shape BroadcastStrides(const Shape& shape) {
  Shape strides = RowMajorStrides(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) strides[i] = 0;
  }
  return strides;
}

int64_t StridedOffset(int64_t index, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t i = shape.size(); i-- > 0 && index > 0;) {
    offset += index % shape[i] * strides[i];
    index /= shape[i];
  }
  return offset;
}

Shape Permute(const Shape& values, std::span<const int64_t> order) {
  Shape permuted;
  for (const int64_t axis : order) permuted.push_back(values[axis]);
  return permuted;
}

std::string ToString(const Shape& dims) { return absl::StrCat("[", absl::StrJoin(dims, ","), "]"); }

}  // namespace opserve
