#include "core/backends/cpu/simd/products.h"

#include <algorithm>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/products.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;

constexpr int64_t kLanes = hn::MaxLanes(FloatTag());

template <int kRows, int kColumns>
HWY_INLINE void DotTile(const float* left, const float* right, int64_t depth, const float* bias,
                        float* out, int64_t out_stride) {
  const FloatTag tag;
  hn::Vec<FloatTag> sums[kRows * kColumns];
#pragma GCC unroll 8
  for (auto& sum : sums) sum = hn::Zero(tag);
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kColumns; ++i) {
      sums[i] = hn::MulAdd(hn::LoadU(tag, left + i / kColumns * depth + k),
                           hn::LoadU(tag, right + i % kColumns * depth + k), sums[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows * kColumns; ++i) {
    const int row = i / kColumns;
    const int column = i % kColumns;
    float sum = hn::ReduceSum(tag, sums[i]) + (bias == nullptr ? 0 : bias[column]);
    for (int64_t j = k; j < depth; ++j) sum += left[row * depth + j] * right[column * depth + j];
    out[row * out_stride + column] = sum;
  }
}

template <int kColumns>
HWY_INLINE void DotColumns(const float* left, int64_t rows, const float* right, int64_t depth,
                           const float* bias, float* out, int64_t out_stride) {
  for (; rows >= 2; rows -= 2, left += 2 * depth, out += 2 * out_stride) {
    DotTile<2, kColumns>(left, right, depth, bias, out, out_stride);
  }
  if (rows == 1) DotTile<1, kColumns>(left, right, depth, bias, out, out_stride);
}

}  // namespace

void WeightedLoop(const float* weights, const float* rows, int64_t count, int64_t stride,
                  int64_t columns, float* out) {
  const FloatTag tag;
  const int64_t whole = columns / kLanes * kLanes;
  std::fill_n(out, columns, 0.0F);
  const auto add = [&]<int kRows>() HWY_ATTR {
    for (; count >= kRows; count -= kRows, weights += kRows, rows += kRows * stride) {
      hn::Vec<FloatTag> factors[kRows];
      HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) factors[r] = hn::Set(tag, weights[r]);
      for (int64_t c = 0; c < whole; c += kLanes) {
        auto sum = hn::Zero(tag);
        HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) {
          sum = hn::MulAdd(factors[r], hn::LoadU(tag, rows + r * stride + c), sum);
        }
        hn::StoreU(hn::Add(sum, hn::LoadU(tag, out + c)), tag, out + c);
      }
      for (int64_t c = whole; c < columns; ++c) {
        for (int r = 0; r < kRows; ++r) out[c] += weights[r] * rows[r * stride + c];
      }
    }
  };
  add.operator()<8>();
  add.operator()<1>();
}

void DotLoop(const float* left, int64_t rows, const float* right, int64_t columns, int64_t depth,
             const float* bias, float* out, int64_t out_stride) {
  const auto bias_at = [bias](int64_t column) { return bias == nullptr ? nullptr : bias + column; };
  int64_t c = 0;
  for (; c + 4 <= columns; c += 4) {
    DotColumns<4>(left, rows, right + c * depth, depth, bias_at(c), out + c, out_stride);
  }
  for (; c < columns; ++c) {
    DotColumns<1>(left, rows, right + c * depth, depth, bias_at(c), out + c, out_stride);
  }
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(DotLoop);
HWY_EXPORT(WeightedLoop);

void DotProducts(const float* left, int64_t rows, const float* right, int64_t columns,
                 int64_t depth, const float* bias, float* out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(DotLoop)(left, rows, right, columns, depth, bias, out, out_stride);
}

void SumWeightedRows(const float* weights, const float* rows, int64_t count, int64_t stride,
                     int64_t columns, float* out) {
  HWY_DYNAMIC_DISPATCH(WeightedLoop)(weights, rows, count, stride, columns, out);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
