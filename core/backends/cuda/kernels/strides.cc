#include "core/backends/cuda/kernels/strides.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace opserve::cuda {
namespace {

constexpr std::array<int64_t, 4> kChannelsLastOrder = {0, 2, 3, 1};

}  // namespace

Shape InMemoryOrder(const Shape& values, Layout layout) {
  return layout == Layout::kPlain ? values : Permute(values, kChannelsLastOrder);
}

int64_t AxisInMemory(int64_t axis, Layout layout) {
  if (layout == Layout::kPlain) return axis;
  return std::ranges::find(kChannelsLastOrder, axis) - kChannelsLastOrder.begin();
}

StridedRange BroadcastRange(const Shape& input, const Shape& output, Layout layout) {
  if (Product(input) == 1) return {{Product(output)}, {0}};
  return {InMemoryOrder(output, layout), BroadcastStrides(InMemoryOrder(input, layout))};
}

StridedRange Simplify(const StridedRange& range) {
  StridedRange simple;
  for (size_t axis = 0; axis < range.shape.size(); ++axis) {
    const int64_t size = range.shape[axis];
    if (size == 1) continue;
    if (!simple.shape.empty() && simple.strides.back() == range.strides[axis] * size) {
      simple.shape.back() *= size;
      simple.strides.back() = range.strides[axis];
    } else {
      simple.shape.push_back(size);
      simple.strides.push_back(range.strides[axis]);
    }
  }
  return simple.shape.empty() ? StridedRange{{1}, {0}} : simple;
}

bool FitsIndexer(const StridedRange& range) {
  return Simplify(range).shape.size() <= Indexer::kMaxAxes;
}

Indexer MakeIndexer(const StridedRange& range) {
  const auto [shape, strides] = Simplify(range);
  Indexer indexer{.rank = static_cast<int>(shape.size())};
  int64_t max_offset = 0;
  for (int axis = 0; axis < indexer.rank; ++axis) {
    const int inward = indexer.rank - 1 - axis;
    indexer.sizes[inward] = Divisor(shape[axis]);
    indexer.strides[inward] = strides[axis];
    max_offset += (shape[axis] - 1) * std::abs(strides[axis]);
  }
  indexer.narrow = std::max(max_offset, Product(shape)) <= INT32_MAX;
  return indexer;
}

Source MakeSource(const StridedRange& range, int width, int64_t origin) {
  Source source{.indexer = MakeIndexer(range)};
  const Indexer& indexer = source.indexer;
  const auto aligned = [width](int64_t count) { return count % width == 0; };
  // Otherwise a pack may cross from one row into the next.
  if (indexer.rank > 1 && !aligned(indexer.sizes[0].value())) return source;
  if (indexer.strides[0] == 0) {
    source.pattern = Source::Pattern::kOneElement;
  } else if (indexer.strides[0] == 1 && aligned(origin) &&
             std::all_of(indexer.strides + 1, indexer.strides + indexer.rank, aligned)) {
    source.pattern = Source::Pattern::kAlignedRun;
  }
  return source;
}

int UnitBytes(int64_t bytes) { return static_cast<int>(std::gcd(bytes, int64_t{kPackBytes})); }

}  // namespace opserve::cuda
