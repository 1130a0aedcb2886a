#include "core/backends/cpu/simd/products.h"

#include <algorithm>
#include <cstring>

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
using IntTag = hn::ScalableTag<int32_t>;
using ShortTag = hn::Repartition<int16_t, IntTag>;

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

template <int kRows>
HWY_INLINE void PanelTile(const int16_t* left, const int16_t* panel, int64_t columns, int64_t pairs,
                          int32_t* out, int64_t out_stride) {
  const IntTag tag;
  const ShortTag shorts;
  hn::Vec<IntTag> sums[2 * kRows];
#pragma GCC unroll 8
  for (auto& sum : sums) sum = hn::Zero(tag);
  for (int64_t k = 0; k < pairs; ++k, panel += 4 * kLanes) {
    const auto low = hn::LoadU(shorts, panel);
    const auto high = hn::LoadU(shorts, panel + 2 * kLanes);
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      int32_t bits = 0;
      std::memcpy(&bits, left + (row * pairs + k) * 2, sizeof(bits));
      const auto pair = hn::BitCast(shorts, hn::Set(tag, bits));
      sums[2 * row] = hn::Add(sums[2 * row], hn::WidenMulPairwiseAdd(tag, pair, low));
      sums[2 * row + 1] = hn::Add(sums[2 * row + 1], hn::WidenMulPairwiseAdd(tag, pair, high));
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < 2 * kRows; ++i) {
    const int64_t first = i % 2 * kLanes;
    // Masked stores are slow on some CPUs.
    if (first + kLanes <= columns) {
      hn::StoreU(sums[i], tag, out + i / 2 * out_stride + first);
    } else if (first < columns) {
      hn::StoreN(sums[i], tag, out + i / 2 * out_stride + first, columns - first);
    }
  }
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

int64_t TwoVectors() { return 2 * kLanes; }

void PanelLoop(const int16_t* left, int64_t rows, const int16_t* panel, int64_t columns,
               int64_t pairs, int32_t* out, int64_t out_stride) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    PanelTile<4>(left + row * pairs * 2, panel, columns, pairs, out + row * out_stride, out_stride);
  }
  for (; row < rows; ++row) {
    PanelTile<1>(left + row * pairs * 2, panel, columns, pairs, out + row * out_stride, out_stride);
  }
}

void QuantizeLoop(const float* in, int64_t count, float scale, float zero, float low, float high,
                  uint8_t* out) {
  const FloatTag tag;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  for (int64_t i = 0; i < count; i += kLanes) {
    auto value = hn::Div(hn::LoadN(tag, in + i, count - i), hn::Set(tag, scale));
    value = hn::Add(hn::Round(value), hn::Set(tag, zero));
    value = hn::IfThenElse(hn::Gt(value, hn::Set(tag, low)), value, hn::Set(tag, low));
    const auto whole = hn::ConvertTo(IntTag(), hn::Min(value, hn::Set(tag, high)));
    const auto bits = hn::BitCast(hn::RebindToUnsigned<IntTag>(), whole);
    hn::StoreN(hn::TruncateTo(bytes, bits), bytes, out + i, count - i);
  }
}

void RangeLoop(const float* in, int64_t count, float* low, float* high) {
  const FloatTag tag;
  auto least = hn::Set(tag, *low);
  auto most = hn::Set(tag, *high);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto value = hn::LoadNOr(hn::Set(tag, in[i]), tag, in + i, count - i);
    least = hn::IfThenElse(hn::Lt(value, least), value, least);
    most = hn::IfThenElse(hn::Gt(value, most), value, most);
  }
  *low = hn::ReduceMin(tag, least);
  *high = hn::ReduceMax(tag, most);
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(DotLoop);
HWY_EXPORT(WeightedLoop);
HWY_EXPORT(TwoVectors);
HWY_EXPORT(PanelLoop);
HWY_EXPORT(QuantizeLoop);
HWY_EXPORT(RangeLoop);

void DotProducts(const float* left, int64_t rows, const float* right, int64_t columns,
                 int64_t depth, const float* bias, float* out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(DotLoop)(left, rows, right, columns, depth, bias, out, out_stride);
}

void SumWeightedRows(const float* weights, const float* rows, int64_t count, int64_t stride,
                     int64_t columns, float* out) {
  HWY_DYNAMIC_DISPATCH(WeightedLoop)(weights, rows, count, stride, columns, out);
}

int64_t PanelWidth() { return HWY_DYNAMIC_DISPATCH(TwoVectors)(); }

void MultiplyPanel(const int16_t* left, int64_t rows, const int16_t* panel, int64_t columns,
                   int64_t pairs, int32_t* out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(PanelLoop)(left, rows, panel, columns, pairs, out, out_stride);
}

void QuantizeToBytes(const float* in, int64_t count, float scale, float zero, float low, float high,
                     uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(QuantizeLoop)(in, count, scale, zero, low, high, out);
}

void ExtendRange(const float* in, int64_t count, float* low, float* high) {
  HWY_DYNAMIC_DISPATCH(RangeLoop)(in, count, low, high);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
