#include "core/backends/cpu/simd/loop_nest.h"

namespace opserve::simd {

LoopNest Collapse(const LoopNest& nest, size_t min_rank) {
  const size_t inputs = nest.strides.size();
  LoopNest merged{{}, std::vector<Shape>(inputs)};
  for (size_t axis = 0; axis < nest.shape.size(); ++axis) {
    const int64_t size = nest.shape[axis];
    if (size == 1) continue;
    bool continues = !merged.shape.empty();
    for (size_t i = 0; continues && i < inputs; ++i) {
      continues = merged.strides[i].back() == nest.strides[i][axis] * size;
    }
    if (!continues) merged.shape.push_back(1);
    merged.shape.back() *= size;
    for (size_t i = 0; i < inputs; ++i) {
      merged.strides[i].resize(merged.shape.size());
      merged.strides[i].back() = nest.strides[i][axis];
    }
  }
  while (merged.shape.size() < min_rank) {
    merged.shape.insert(merged.shape.begin(), 1);
    for (Shape& strides : merged.strides) strides.insert(strides.begin(), 0);
  }
  return merged;
}

}  // namespace opserve::simd
