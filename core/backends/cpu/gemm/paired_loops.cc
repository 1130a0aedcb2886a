#include "core/backends/cpu/gemm/paired_loops.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <iterator>
#include <utility>
#include <vector>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/paired_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/float_output-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

// Relative to the size of their row or column.
constexpr float kLargeElement = 1.0 / 8;
constexpr float kSmallWeight = 1.0 / 64;

// An odd number of cache lines, so that the rows of a tile fall into different cache sets. A row
// has a vector to spare.
constexpr int64_t StrideOf(int64_t depth) {
  return ((depth + 2 * kLineFloats - 1) / kLineFloats | 1) * kLineFloats;
}

// The power of two that is nearest to 1 / sqrt(mean_square), which must be a normal number.
HWY_INLINE float ScaleFor(float mean_square) {
  constexpr int kBias = 127;
  const int exponent = (std::bit_cast<int32_t>(mean_square) >> 23) - kBias;
  return std::bit_cast<float>((kBias - ((exponent + 1) >> 1)) << 23);
}

// Every other pair is subtracted: a0 * b0 + a1 * b1 = a0 * a1 + b0 * b1 - (a0 - b1) * (a1 - b0).
// Otherwise a0 * a1 would grow steadily along a row of one sign, and take digits from the sum. This
// is the sign of each element's product with the next.
constexpr int SignAt(int64_t k) { return k % 3 != 0 ? 0 : 1 - k % 2 * 2; }

template <int kSign>
HWY_INLINE void AddPair(Vec& sum, Vec a0, Vec a1, Vec b0, Vec b1) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  Vec x;
  Vec y;
  if constexpr (kSign > 0) {  // NOLINT(bugprone-branch-clone): the instructions differ.
    asm volatile("vaddps %4, %3, %1\n vaddps %6, %5, %2\n vfmadd231ps %2, %1, %0"
                 : "+v"(sum.raw), "=&v"(x.raw), "=&v"(y.raw)
                 : "v"(a0.raw), "v"(b1.raw), "v"(a1.raw), "v"(b0.raw));
  } else {
    asm volatile("vsubps %4, %3, %1\n vsubps %6, %5, %2\n vfnmadd231ps %2, %1, %0"
                 : "+v"(sum.raw), "=&v"(x.raw), "=&v"(y.raw)
                 : "v"(a0.raw), "v"(b1.raw), "v"(a1.raw), "v"(b0.raw));
  }
#else
  sum = kSign > 0 ? hn::MulAdd(hn::Add(a0, b1), hn::Add(a1, b0), sum)
                  : hn::NegMulAdd(hn::Sub(a0, b1), hn::Sub(a1, b0), sum);
#endif
}

// The `Products` of tiles-inl.h. If the weights need scaling, the first tile does that and saves
// them for the others.
struct PairedProducts {
  static constexpr int MaxRowsOf(int vectors) {
    // A pair needs two rows of weights, two broadcast values and their two sums.
    return std::min(8, (kRegisters - 4) / vectors - 2);
  }

  HWY_INLINE void Begin(int64_t tiles) { prefetcher = Prefetcher(prefetch, tiles * (depth / 6)); }

  template <int kRows, int kVectors>
  HWY_INLINE void Add(Vec (&sums)[kRows][kVectors], const float* const (&rows)[kRows]) {
    if (scales == nullptr) return AddAll<false>(sums, rows);
    AddAll<true>(sums, rows);
    scales = nullptr;
    source = scaled;
  }

  template <bool kScales, int kRows, int kVectors>
  HWY_INLINE void AddAll(Vec (&sums)[kRows][kVectors], const float* const (&rows)[kRows]) {
    const float* from = source;
    float* next = scaled;
    const auto load = [&](Vec(&weights)[kVectors]) OPSERVE_INLINE {
      HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i, from += kLanes) {
        weights[i] = hn::Load(Tag(), from);
        if constexpr (kScales) {
          weights[i] = hn::Mul(weights[i], hn::LoadU(Tag(), scales + i * kLanes));
          hn::Store(weights[i], Tag(), std::exchange(next, next + kLanes));
        }
      }
    };
    const auto add_pairs = [&](int64_t k, auto sign) OPSERVE_INLINE {
      Vec b[2][kVectors];
      load(b[0]);
      load(b[1]);
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        const Vec a0 = hn::Set(Tag(), rows[row][k]);
        const Vec a1 = hn::Set(Tag(), rows[row][k + 1]);
        HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
          AddPair<sign()>(sums[row][i], a0, a1, b[0][i], b[1][i]);
        }
      }
    };
    const auto add_singles = [&](int64_t k) OPSERVE_INLINE {
      Vec b[kVectors];
      load(b);
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        const Vec a = hn::Set(Tag(), rows[row][k]);
        HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) Accumulate(sums[row][i], a, b[i]);
      }
    };
    int64_t k = 0;
    for (; k + 6 <= depth; k += 6) {
      prefetcher.Advance();
      add_pairs(k, std::integral_constant<int, SignAt(0)>());
      add_singles(k + 2);
      add_pairs(k + 3, std::integral_constant<int, SignAt(3)>());
      add_singles(k + 5);
    }
    HWY_UNROLL(1) for (; k < depth; ++k) add_singles(k);
  }

  const float* source;
  const float* scales;  // Null if `source` needs none.
  float* scaled;
  int64_t depth;
  std::span<const float> prefetch;
  Prefetcher prefetcher = {{}, 0};
};

// The `Output` of tiles-inl.h, for rows that may lie anywhere in the result.
template <bool kPaired>
struct ScatteredOutput {
  template <int kRows, int kVectors>
  HWY_INLINE void Start(Vec (&sums)[kRows][kVectors], int64_t first) const {
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      const int64_t offset = OffsetOf(first + row);
      PrefetchBlock<1, kVectors>(gemm.out + offset, 0);
      if (gemm.epilogue.residual != nullptr) {
        PrefetchBlock<1, kVectors>(gemm.epilogue.residual + offset, 0);
      }
      HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
        sums[row][i] = kPaired ? hn::Sub(hn::Set(Tag(), -rows[first + row].products),
                                         hn::LoadU(Tag(), columns.products + i * kLanes))
                               : hn::LoadU(Tag(), bias + i * kLanes);
      }
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void Store(Vec (&sums)[kRows][kVectors], int64_t first) const {
    const auto each = [&](const auto& visit) OPSERVE_INLINE {
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        const int64_t offset = OffsetOf(first + row);
        HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) visit(sums[row][i], offset + i * kLanes);
      }
    };
    const auto add = [&](const float* from) OPSERVE_INLINE {
      each([=](Vec& sum, int64_t at)
               OPSERVE_INLINE { sum = hn::Add(sum, hn::LoadU(Tag(), from + at)); });
    };
    HWY_UNROLL(8) for (int row = 0; row < (kPaired ? kRows : 0); ++row) {
      const Vec inverse = hn::Set(Tag(), rows[first + row].inverse);
      HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
        sums[row][i] = hn::MulAdd(hn::Mul(sums[row][i], inverse),
                                  hn::LoadU(Tag(), columns.inverses + i * kLanes),
                                  hn::LoadU(Tag(), bias + i * kLanes));
      }
    }
    if (HWY_UNLIKELY(gemm.columns < kVectors * kLanes)) {
      HWY_ALIGN float partial[kRows][kVectors * kLanes];
      StoreBlock(sums, partial[0], kVectors * kLanes);
      for (int row = 0; row < kRows; ++row) {
        StorePartialTile(gemm, partial[row], 1, OffsetOf(first + row));
      }
      return;
    }
    float* const out = gemm.out;
    if (gemm.accumulate) add(out);
    if (gemm.epilogue.residual != nullptr) add(gemm.epilogue.residual);
    Activate(gemm.epilogue.activation, sums);
    each([=](Vec sum, int64_t at) OPSERVE_INLINE { hn::StoreU(sum, Tag(), out + at); });
  }

  int64_t OffsetOf(int64_t row) const { return rows[row].index * gemm.out_stride; }

  const PanelGemm& gemm;
  const PairedRow* rows;
  const PairedColumns& columns;
  const float* bias;  // Whole vectors.
};

template <int kVectors>
void MultiplyPaired(const PanelGemm& gemm, const PairedRows& rows, const PairedColumns& columns) {
  float bias[kVectors * kLanes] = {};
  if (gemm.epilogue.bias != nullptr) std::copy_n(gemm.epilogue.bias, gemm.columns, bias);
  const auto* const weights = static_cast<const float*>(gemm.weights);
  const int64_t paired = rows.paired;
  MultiplyRows<kVectors>(Rows{rows.scaled, paired, 0, rows.offsets},
                         PairedProducts{weights, columns.in_place ? nullptr : columns.scales,
                                        rows.weights, rows.depth, gemm.prefetch},
                         ScatteredOutput<true>{gemm, rows.rows, columns, bias});
  if (paired == gemm.rows.count) return;
  MultiplyRows<kVectors>(Rows{gemm.rows.data, gemm.rows.count - paired, 0, rows.offsets + paired},
                         RunProducts<float>{gemm.runs, weights, 0, gemm.prefetch},
                         ScatteredOutput<false>{gemm, rows.rows + paired, columns, bias});
}

// Joins the runs of a row before a vector of zeros, and returns the sum of its squares.
HWY_INLINE float Gather(const float* row, std::span<const Run> runs, float* out) {
  Vec squares[2] = {Splat(0), Splat(0)};
  const auto take = [&](Vec x, float* to) OPSERVE_INLINE {
    hn::StoreU(x, Tag(), to);
    squares[1] = std::exchange(squares[0], hn::MulAdd(x, x, squares[1]));
  };
  for (const Run run : runs) {
    const float* const from = row + run.offset;
    int64_t i = 0;
    HWY_UNROLL(2) for (; i + kLanes <= run.length; i += kLanes) {
      take(hn::LoadU(Tag(), from + i), out + i);
    }
    if (i < run.length) take(hn::LoadN(Tag(), from + i, run.length - i), out + i);
    out += run.length;
  }
  hn::StoreU(Splat(0), Tag(), out);
  return hn::ReduceSum(Tag(), hn::Add(squares[0], squares[1]));
}

// Scales a row in place, and sums its products. Returns how many of its elements reach `large`.
HWY_INLINE int64_t Scale(float* row, int64_t depth, float scale, float large, float& products) {
  alignas(64) static constexpr auto kSigns = [] {
    std::array<float, kMaxPairedDepth + 2 * kLanes> signs{};
    for (int64_t k = 0; k < std::ssize(signs); ++k) signs[k] = static_cast<float>(SignAt(k));
    return signs;
  }();
  const int64_t paired = depth / 6 * 6;
  Vec sum = Splat(0);
  size_t count = 0;
  const auto step = [&](int64_t k, Vec signs) OPSERVE_INLINE {
    const Vec x = hn::Mul(hn::Load(Tag(), row + k), hn::Set(Tag(), scale));
    sum = hn::MulAdd(hn::Mul(x, signs), hn::LoadU(Tag(), row + k + 1), sum);
    hn::Store(x, Tag(), row + k);
    count += hn::CountTrue(Tag(), hn::Ge(hn::Abs(x), hn::Set(Tag(), large)));
  };
  int64_t k = 0;
  HWY_UNROLL(2) for (; k + kLanes <= paired; k += kLanes) step(k, hn::Load(Tag(), &kSigns[k]));
  for (; k < depth; k += kLanes) {
    const auto inside = hn::FirstN(Tag(), std::max<int64_t>(paired - k, 0));
    step(k, hn::IfThenElseZero(inside, hn::Load(Tag(), &kSigns[k])));
  }
  products = hn::ReduceSum(Tag(), sum) * scale;
  return static_cast<int64_t>(count);
}

// Fills in the entries for one vector of columns, and returns the most small weights in one.
int64_t MeasureVector(const float* weights, int64_t depth, int64_t width, int64_t first,
                      PairedColumns& columns) {
  constexpr float kLeast = 0x1p-120F;
  constexpr float kMost = 0x1p60F;
  const auto at = [&](int64_t k) HWY_ATTR { return hn::Load(Tag(), weights + k * width + first); };
  // Dividing by the largest weight first keeps the squares within range.
  Vec largest = Splat(kLeast);
  for (int64_t k = 0; k < depth; ++k) largest = hn::Max(largest, hn::Abs(at(k)));
  const Vec factor = hn::Div(Splat(1), largest);
  Vec squares = Splat(0);
  for (int64_t k = 0; k < depth; ++k) {
    const Vec x = hn::Mul(at(k), factor);
    squares = hn::MulAdd(x, x, squares);
  }
  HWY_ALIGN float sizes[kLanes];
  hn::Store(hn::Mul(hn::Sqrt(hn::Mul(squares, Splat(1.0 / static_cast<double>(depth)))), largest),
            Tag(), sizes);
  for (int64_t i = 0; i < kLanes; ++i) {
    // A column of zeros keeps its inverse of 0, and so stays exact.
    if (hn::ExtractLane(squares, i) == 0) continue;
    if (!(sizes[i] >= kLeast && sizes[i] <= kMost)) return depth;
    columns.inverses[first + i] = std::exp2(std::round(std::log2(sizes[i])));
    columns.scales[first + i] = 1 / columns.inverses[first + i];
  }
  const Vec scales = hn::LoadU(Tag(), columns.scales + first);
  Vec products = Splat(0);
  Vec small = Splat(0);
  for (int64_t k = 0; k < depth; ++k) {
    const Vec x = hn::Mul(at(k), scales);
    small = hn::MaskedAddOr(small, hn::Lt(hn::Abs(x), Splat(kSmallWeight)), small, Splat(1));
    if (SignAt(k) == 0 || k >= depth / 6 * 6) continue;
    products = hn::MulAdd(hn::Mul(x, Splat(SignAt(k))), hn::Mul(at(k + 1), scales), products);
  }
  hn::StoreU(products, Tag(), columns.products + first);
  return static_cast<int64_t>(
      hn::ReduceMax(Tag(), hn::IfThenZeroElse(hn::Eq(scales, Splat(0)), small)));
}

}  // namespace

PairedColumns MeasureLoop(const float* weights, int64_t depth, int64_t width) {
  PairedColumns columns{};
  for (int64_t first = 0; first < width; first += kLanes) {
    columns.small_weights =
        std::max(columns.small_weights, MeasureVector(weights, depth, width, first, columns));
  }
  return columns;
}

int64_t PairedScratchSize(int64_t rows) {
  constexpr int64_t kListed = (sizeof(int64_t) + sizeof(PairedRow)) / sizeof(float);
  return kMaxPairedDepth * 3 * kLanes + rows * (StrideOf(kMaxPairedDepth) + kListed);
}

PairedRows PairLoop(const Rows& rows, std::span<const Run> runs, float size, int64_t min_large,
                    float* scratch) {
  // Within these, nothing overflows or loses digits.
  constexpr float kLeastSquare = 0x1p-80F;
  constexpr float kMostSquare = 0x1p80F;
  constexpr int64_t kGroup = 8;
  PairedRows result{.scaled = scratch + kMaxPairedDepth * 3 * kLanes, .weights = scratch};
  for (const Run run : runs) result.depth += run.length;
  const int64_t stride = StrideOf(result.depth);
  result.offsets = reinterpret_cast<int64_t*>(result.scaled + rows.count * stride);
  result.rows = reinterpret_cast<PairedRow*>(result.offsets + rows.count);
  const float share = 1 / static_cast<float>(result.depth);
  int64_t others = rows.count;
  // The rows of a group overlap their waits for the sums across lanes.
  for (int64_t first = 0; first < rows.count; first += kGroup) {
    const int64_t end = std::min(first + kGroup, rows.count);
    float squares[kGroup];
    for (int64_t i = first; i < end; ++i) {
      squares[i - first] = share * Gather(rows.At(i), runs, result.scaled + i * stride);
    }
    for (int64_t i = first; i < end; ++i) {
      const float square = squares[i - first];
      const float scale = size * ScaleFor(square);
      PairedRow row = {i, 1 / scale, 0};
      const bool pairs = square >= kLeastSquare && square <= kMostSquare &&
                         Scale(result.scaled + i * stride, result.depth, scale,
                               size * kLargeElement, row.products) >= min_large;
      const int64_t place = pairs ? result.paired++ : --others;
      result.rows[place] = row;
      result.offsets[place] = pairs ? i * stride : rows.At(i) - rows.data;
    }
  }
  return result;
}

void PairedPanelLoop(const PanelGemm& gemm, const PairedRows& rows, const PairedColumns& columns) {
  if (gemm.columns <= kLanes) return MultiplyPaired<1>(gemm, rows, columns);
  if (gemm.columns <= 2 * kLanes) return MultiplyPaired<2>(gemm, rows, columns);
  MultiplyPaired<3>(gemm, rows, columns);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(MeasureLoop);
HWY_EXPORT(PairedScratchSize);
HWY_EXPORT(PairLoop);
HWY_EXPORT(PairedPanelLoop);

PairedColumns MeasureColumns(const float* weights, int64_t depth, int64_t width) {
  return HWY_DYNAMIC_DISPATCH(MeasureLoop)(weights, depth, width);
}

void ShareSize(std::span<PairedColumns> panels) {
  std::vector<float> sizes;
  for (const PairedColumns& panel : panels) {
    std::ranges::copy_if(panel.inverses, std::back_inserter(sizes), [](float x) { return x > 0; });
  }
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  // Within these limits, no scale overflows.
  const float size = sizes.empty() ? 1 : std::clamp(*middle, 0x1p-20F, 1.0F);
  for (PairedColumns& panel : panels) {
    panel.size = size;
    panel.in_place = std::ranges::all_of(
        panel.inverses, [&](float x) { return x == 0 || (x >= size / 2 && x <= size * 2); });
    for (int64_t i = 0; i < kMaxPanelColumns; ++i) {
      const float own = panel.in_place && panel.inverses[i] > 0 ? panel.inverses[i] : size;
      panel.products[i] *= own * own;
      panel.scales[i] *= own;
      panel.inverses[i] /= own;
    }
  }
}

int64_t PairedScratchFloats(int64_t rows) { return HWY_DYNAMIC_DISPATCH(PairedScratchSize)(rows); }

PairedRows PairRows(const Rows& rows, std::span<const Run> runs, float size, int64_t min_large,
                    float* scratch) {
  return HWY_DYNAMIC_DISPATCH(PairLoop)(rows, runs, size, min_large, scratch);
}

void MultiplyPairedPanel(const PanelGemm& gemm, const PairedRows& rows,
                         const PairedColumns& columns) {
  HWY_DYNAMIC_DISPATCH(PairedPanelLoop)(gemm, rows, columns);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
