#include "core/backends/cpu/gemm/strassen_loops.h"

#include <algorithm>
#include <cfloat>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/strassen_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

constexpr int kProducts = 7;
constexpr int64_t kWidth = 2 * kLanes;
constexpr int64_t kPairs = kMaxStrassenRows / 2;
constexpr int64_t kHalf = kMaxStrassenDepth / 2;
// How much larger than a row's median output a product may be. Errors stay below 1e-6 of it.
constexpr float kMaxGrowth = 512;
// An input is an outlier if it exceeds all those in some lane of its pair of rows by this factor.
constexpr float kOutlierRatio = 1024;

// The scratch memory holds the left factors, the products and one right factor. The padding keeps
// the seven left factors of a pair in different cache sets.
constexpr int64_t kLeftFloats = kPairs * kHalf + kLineFloats;
constexpr int64_t kProductsAt = kProducts * kLeftFloats;
constexpr int64_t kRightAt = kProductsAt + kPairs * kProducts * kWidth;

// One of the seven products, from its next tile on.
struct Product {
  const float* left;
  // The right factor is the first of these quadrants of the weights, plus or minus the second.
  const float* first;
  const float* second;
  float* sum;  // Room for that factor.
  float* out;
  int64_t depth;
  Prefetcher prefetcher;
  // Two rows of the output, or of a matrix like it, are prefetched for each row of the product.
  const float* wanted;
  int64_t wanted_stride;
};

// With a sign, it also forms the right factor, and saves it for the later tiles. That costs next to
// nothing here, where the multiplications hide the loads.
template <int kRows, int kSign>
HWY_NOINLINE void MultiplyTiles(Product& shared, int64_t tiles) {
  Product product = shared;
  for (; tiles > 0; --tiles, product.left += kRows * kHalf) {
    if (product.wanted != nullptr) {
      PrefetchBlock<2 * kRows, 2>(product.wanted, product.wanted_stride);
      product.wanted += 2 * product.wanted_stride * kRows;
    }
    Vec sums[kRows][2];
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) sums[row][0] = sums[row][1] = Splat(0);
    const auto step = [&](int64_t k) OPSERVE_INLINE {
      Vec weights[2];
      HWY_UNROLL(2) for (int i = 0; i < 2; ++i) {
        const int64_t at = k * kWidth + i * kLanes;
        weights[i] = hn::Load(Tag(), product.first + at);
        if constexpr (kSign != 0) {
          const Vec second = hn::Load(Tag(), product.second + at);
          weights[i] = kSign > 0 ? hn::Add(weights[i], second) : hn::Sub(weights[i], second);
          hn::Store(weights[i], Tag(), product.sum + at);
        }
      }
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        const Vec factor = hn::Set(Tag(), product.left[row * kHalf + k]);
        Accumulate(sums[row][0], factor, weights[0]);
        Accumulate(sums[row][1], factor, weights[1]);
      }
    };
    constexpr int kSteps = std::min<int>(kUnroll, kLanes);
    for (int64_t k = 0; k < product.depth; k += kSteps) {
      product.prefetcher.Advance();
      HWY_UNROLL(4) for (int i = 0; i < kSteps; ++i) step(k + i);
    }
    StoreBlock(sums, product.out, kProducts * kWidth);
    product.out += kProducts * kWidth * kRows;
  }
  shared.left = product.left;
  shared.out = product.out;
  shared.wanted = product.wanted;
  shared.prefetcher.next = product.prefetcher.next;
  if (kSign != 0) shared.first = product.sum;
}

template <int kSign, int kRows = MaxRows(2)>
HWY_INLINE void MultiplyTilesOf(int64_t rows, Product& product, int64_t tiles) {
  if (rows == kRows) {
    MultiplyTiles<kRows, kSign>(product, tiles);
  } else if constexpr (kRows > 1) {
    MultiplyTilesOf<kSign, kRows - 1>(rows, product, tiles);
  }
}

void MultiplyAll(const StrassenGemm& gemm, float* scratch) {
  const int64_t pairs = (gemm.rows + 1) / 2;
  const int64_t half = gemm.depth / 2;
  const int64_t tiles = (pairs + MaxRows(2) - 1) / MaxRows(2);
  const int64_t height = pairs / tiles;
  const int64_t taller = pairs % tiles;
  const int64_t turns = tiles * half / kUnroll;
  Product product{.sum = scratch + kRightAt,
                  .depth = half,
                  .prefetcher = {gemm.prefetch[0], 4 * turns},
                  .wanted_stride = gemm.out_stride};
  const auto multiply = [&](int index, const float* first, int sign, const float* second,
                            const float* wanted) HWY_ATTR {
    product.left = scratch + index * kLeftFloats;
    product.first = first;
    product.second = second;
    product.out = scratch + kProductsAt + index * kWidth;
    product.wanted = wanted;
    if (sign > 0) MultiplyTilesOf<1>(height, product, 1);
    if (sign < 0) MultiplyTilesOf<-1>(height, product, 1);
    if (taller > 0) MultiplyTilesOf<0>(height + 1, product, taller);
    MultiplyTilesOf<0>(height, product, tiles - taller - std::abs(sign));
  };
  const auto [b00, b01] = gemm.weights;
  const float* const b10 = b00 + half * kWidth;
  const float* const b11 = b01 + half * kWidth;
  const float* const residual = gemm.epilogue.residual;
  multiply(1, b00, 0, nullptr, nullptr);
  multiply(3, b10, -1, b00, nullptr);
  multiply(5, b00, 1, b01, nullptr);
  multiply(2, b01, -1, b11, residual);
  product.prefetcher = {gemm.prefetch[1], 3 * turns};
  multiply(4, b11, 0, nullptr, residual == nullptr ? nullptr : residual + kWidth);
  multiply(0, b00, 1, b11, gemm.out);
  multiply(6, b10, 1, b11, gemm.out + kWidth);
}

// Adds up the outputs of one pair of rows. Returns false if they are not accurate.
HWY_INLINE bool Combine(const float* products, bool has_second, Vec (&outputs)[2][1][4]) {
  // As integers, the magnitudes of floats keep their order, and NaN is the largest.
  const hn::RebindToSigned<Tag> bits;
  hn::Vec<decltype(bits)> peaks[2];
  HWY_UNROLL(2) for (int i = 0; i < 2; ++i) {
    Vec m[kProducts];
    peaks[i] = hn::Zero(bits);
    HWY_UNROLL(7) for (int index = 0; index < kProducts; ++index) {
      m[index] = hn::Load(Tag(), products + index * kWidth + i * kLanes);
      peaks[i] = hn::Max(peaks[i], hn::BitCast(bits, hn::Abs(m[index])));
    }
    outputs[0][0][i] = hn::Add(hn::Add(m[0], m[3]), hn::Sub(m[6], m[4]));
    outputs[0][0][i + 2] = hn::Add(m[2], m[4]);
    outputs[1][0][i] = hn::Add(m[1], m[3]);
    outputs[1][0][i + 2] = hn::Add(hn::Sub(m[0], m[1]), hn::Add(m[2], m[5]));
  }
  const Vec peak = hn::BitCast(Tag(), hn::Max(peaks[0], peaks[1]));
  // An output adds up to four products, and that sum must not overflow.
  if (!hn::AllTrue(Tag(), hn::Lt(peak, Splat(FLT_MAX / 4)))) return false;
  // Half of each row's outputs must be large enough. Nearly always, one of every two in a lane is,
  // and that is quicker to see than to count them.
  const auto size_of = [](const Vec(&row)[4]) OPSERVE_INLINE {
    return hn::Min(hn::Max(hn::Abs(row[0]), hn::Abs(row[1])),
                   hn::Max(hn::Abs(row[2]), hn::Abs(row[3])));
  };
  const Vec least = hn::Mul(hn::MaxOfLanes(Tag(), peak), Splat(1 / kMaxGrowth));
  if (hn::AllTrue(Tag(), hn::Ge(hn::Min(size_of(outputs[0][0]), size_of(outputs[1][0])), least)))
    return true;
  const auto is_accurate = [&](const Vec(&row)[4]) OPSERVE_INLINE {
    size_t large = 0;
    HWY_UNROLL(4) for (const Vec& some : row) {
      large += hn::CountTrue(Tag(), hn::Ge(hn::Abs(some), least));
    }
    return large >= kWidth;
  };
  return is_accurate(outputs[0][0]) && (!has_second || is_accurate(outputs[1][0]));
}

}  // namespace

int64_t ScratchSize() { return kRightAt + kHalf * kWidth; }

uint64_t LeftLoop(const Rows& rows, int64_t depth, float* scratch) {
  static constexpr float kZeros[kMaxStrassenDepth] = {};
  const int64_t half = depth / 2;
  uint64_t outliers = 0;
  for (int64_t row = 0; row < rows.count; row += 2, scratch += kHalf) {
    Vec peaks = Splat(0);
    const float* const first = rows.data + row * rows.stride;
    const float* const second = row + 1 < rows.count ? first + rows.stride : kZeros;
    for (int64_t k = 0; k < half; k += kLanes) {
      const Vec a00 = hn::LoadU(Tag(), first + k);
      const Vec a01 = hn::LoadU(Tag(), first + half + k);
      const Vec a10 = hn::LoadU(Tag(), second + k);
      const Vec a11 = hn::LoadU(Tag(), second + half + k);
      peaks = hn::Max(
          peaks, hn::Max(hn::Max(hn::Abs(a00), hn::Abs(a01)), hn::Max(hn::Abs(a10), hn::Abs(a11))));
      const Vec factors[kProducts] = {
          hn::Add(a00, a11), hn::Add(a10, a11), a00, a11, hn::Add(a00, a01),
          hn::Sub(a10, a00), hn::Sub(a01, a11)};
      HWY_UNROLL(7) for (int index = 0; index < kProducts; ++index) {
        hn::Store(factors[index], Tag(), scratch + index * kLeftFloats + k);
      }
    }
    if (hn::ReduceMax(Tag(), peaks) > kOutlierRatio * hn::ReduceMin(Tag(), peaks)) {
      outliers |= uint64_t{1} << row / 2;
    }
  }
  return outliers;
}

uint64_t StrassenLoop(const StrassenGemm& gemm, float* scratch) {
  MultiplyAll(gemm, scratch);
  const TileEpilogue epilogue = gemm.epilogue;
  uint64_t inaccurate = 0;
  for (int64_t pair = 0; 2 * pair < gemm.rows; ++pair) {
    const bool has_second = 2 * pair + 1 < gemm.rows;
    Vec outputs[2][1][4];
    if ((gemm.outliers >> pair & 1) != 0 ||
        !Combine(scratch + kProductsAt + pair * kProducts * kWidth, has_second, outputs)) {
      inaccurate |= uint64_t{1} << pair;
      continue;
    }
    const auto store = [&](Vec(&row)[1][4], int64_t offset) OPSERVE_INLINE {
      if (epilogue.bias != nullptr) AddBlock(row, epilogue.bias, 0);
      if (gemm.accumulate) AddBlock(row, gemm.out + offset, 0);
      if (epilogue.residual != nullptr) AddBlock(row, epilogue.residual + offset, 0);
      Activate(epilogue.activation, row);
      StoreBlock(row, gemm.out + offset, 0);
    };
    store(outputs[0], 2 * pair * gemm.out_stride);
    if (has_second) store(outputs[1], (2 * pair + 1) * gemm.out_stride);
  }
  return inaccurate;
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(ScratchSize);
HWY_EXPORT(LeftLoop);
HWY_EXPORT(StrassenLoop);

int64_t StrassenScratchFloats() { return HWY_DYNAMIC_DISPATCH(ScratchSize)(); }

uint64_t SumLeftFactors(const Rows& rows, int64_t depth, float* scratch) {
  return HWY_DYNAMIC_DISPATCH(LeftLoop)(rows, depth, scratch);
}

uint64_t MultiplyStrassen(const StrassenGemm& gemm, float* scratch) {
  return HWY_DYNAMIC_DISPATCH(StrassenLoop)(gemm, scratch);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
