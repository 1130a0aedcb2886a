// The GEMM's innermost loops, for every type of operand. A tile is a few rows by a few vectors of
// sums, which stay in registers. A `Products` adds up the products along the depth, and an `Output`
// gives the sums their first values and stores them. Highway includes this once for each
// instruction set.
#if defined(OPSERVE_CORE_BACKENDS_CPU_GEMM_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_GEMM_TILES_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_GEMM_TILES_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_TILES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "core/backends/cpu/gemm/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<Tag>;
using IntVec = hn::Vec<IntTag>;
using ShortTag = hn::Repartition<int16_t, Tag>;
using ByteTag = hn::Repartition<uint8_t, Tag>;

template <typename T>
// NOLINTNEXTLINE(bugprone-sizeof-expression): T may be float itself.
constexpr int64_t kPerFloat = sizeof(float) / sizeof(T);

// Integers that follow each other along the depth take the place of one float, in the rows as in
// the weights. The sums are then 32-bit integers in the bits of floats.
struct Int16Pair {
  float bits;
};
// The bytes of the rows are unsigned, and those of the weights signed.
struct ByteQuad {
  float bits;
};

template <typename Weight>
inline constexpr bool kIsInteger =
    std::is_same_v<Weight, Int16Pair> || std::is_same_v<Weight, ByteQuad>;

// See integer_microkernels.h.
inline constexpr bool kSaturates = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

alignas(64) inline constexpr auto kOnes = [] {
  std::array<int16_t, 2 * kLanes> all{};
  all.fill(1);
  return all;
}();

// sum += x * y. GCC's own order of these instructions runs out of registers.
template <typename Weight>
HWY_INLINE void AddProduct(Vec& sum, Vec x, Vec y) {
  constexpr bool kPairs = std::is_same_v<Weight, Int16Pair>;
  if constexpr (!kIsInteger<Weight>) {
    Accumulate(sum, x, y);
  } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
    if constexpr (kPairs) {  // NOLINT(bugprone-branch-clone): the instructions differ.
      asm volatile("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
    } else {
      asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
    }
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    Vec products;
    if constexpr (kPairs) {  // NOLINT(bugprone-branch-clone): the instructions differ.
      asm volatile("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
                   : "+v"(sum.raw), "=&v"(products.raw)
                   : "v"(x.raw), "v"(y.raw));
    } else {
      asm volatile("vpmaddubsw %3, %2, %1\n vpmaddwd %4, %1, %1\n vpaddd %1, %0, %0"
                   : "+v"(sum.raw), "=&v"(products.raw)
                   : "v"(x.raw), "v"(y.raw), "m"(kOnes));
    }
#else
    IntVec total = hn::BitCast(IntTag(), sum);
    if constexpr (kPairs) {
      total = hn::Add(total, hn::WidenMulPairwiseAdd(IntTag(), hn::BitCast(ShortTag(), x),
                                                     hn::BitCast(ShortTag(), y)));
    } else {
      total = hn::SumOfMulQuadAccumulate(IntTag(), hn::BitCast(ByteTag(), x),
                                         hn::BitCast(hn::RebindToSigned<ByteTag>(), y), total);
    }
    sum = hn::BitCast(Tag(), total);
#endif
  }
}

template <typename Weight>
HWY_INLINE Vec LoadWeights(const Weight* weights) {
  if constexpr (std::is_same_v<Weight, float>) {
    return hn::Load(Tag(), weights);
  } else if constexpr (kIsInteger<Weight>) {
    return hn::Load(Tag(), &weights->bits);
  } else {
    return hn::PromoteTo(Tag(), hn::Load(hn::Rebind<Weight, Tag>(), weights));
  }
}

// Four bytes, in every lane.
HWY_INLINE Vec Broadcast(const void* word) {
  float bits = 0;
  std::memcpy(&bits, word, sizeof(bits));
  return hn::Set(Tag(), bits);
}

// The products of each run of the rows with packed weights. A tile of four vectors reads two
// panels.
template <typename Weight, typename Element = float>
struct RunProducts {
  // Without VNNI, integer products need a register of their own.
  static constexpr int MaxRowsOf(int vectors) {
    return MaxRows(vectors) -
           (kIsInteger<Weight> && vectors == 3 && HWY_TARGET == HWY_AVX2 ? 1 : 0);
  }

  HWY_INLINE void Begin(int64_t tiles) {
    int64_t turns = 0;
    for (const Run& run : runs) turns += tiles * (run.length / (kUnroll * kStep));
    prefetcher = Prefetcher(prefetch, turns);
  }

  template <int kRows, int kVectors>
  HWY_INLINE void Add(Vec (&sums)[kRows][kVectors], const Element* const (&rows)[kRows]) {
    constexpr int64_t kWidth = (kVectors == 4 ? 2 : kVectors) * kLanes;
    const auto step = [&](int64_t position, const Weight* from) OPSERVE_INLINE {
      Vec right[kVectors];
      HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
        right[i] = LoadWeights(from + i * kLanes % kWidth + i * kLanes / kWidth * panel_stride);
      }
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        const Vec left = Broadcast(rows[row] + position);
        HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
          AddProduct<Weight>(sums[row][i], left, right[i]);
        }
      }
    };
    const Weight* next = weights;
    for (const Run& run : runs) {
      int64_t position = run.offset;
      const int64_t stop = position + run.length;
      for (; position <= stop - kUnroll * kStep; position += kUnroll * kStep) {
        if (kVectors == 4) prefetcher.FetchAt(panel_stride * sizeof(Weight));
        prefetcher.Advance();
        HWY_UNROLL(4) for (int i = 0; i < kUnroll; ++i, next += kWidth) {
          step(position + i * kStep, next);
        }
      }
      HWY_UNROLL(1) for (; position < stop; position += kStep, next += kWidth) step(position, next);
    }
  }

  static constexpr int64_t kStep = kPerFloat<Element>;

  std::span<const Run> runs;
  const Weight* weights;
  int64_t panel_stride;
  std::span<const float> prefetch;
  Prefetcher prefetcher = {{}, 0};
};

// Divides rows into tiles of nearly equal height, because a short one has too few independent sums
// to keep the multipliers busy.
struct TileSplit {
  TileSplit(int64_t rows, int64_t max_height)
      : tiles((rows + max_height - 1) / max_height),
        height(rows / tiles),
        taller_rows(rows % tiles * (height + 1)) {}

  int64_t tiles;
  int64_t height;
  int64_t taller_rows;  // The first rows, whose tiles have one more.
};

// Rows [first, end), in tiles of kRows.
template <int kRows, int kVectors, typename Element, typename Products, typename Output>
HWY_NOINLINE void MultiplyTiles(const RowsOf<Element>& left, int64_t first, int64_t end,
                                Products& shared_products, const Output& shared_output) {
  // Local copies, so that stores cannot alias them.
  Products products = shared_products;
  const Output output = shared_output;
  for (; first < end; first += kRows) {
    const Element* rows[kRows];
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) rows[row] = left.At(first + row);
    Vec sums[kRows][kVectors];
    output.Start(sums, first);
    products.Add(sums, rows);
    output.Store(sums, first);
  }
  shared_products = products;
}

template <int kRows, int kVectors>
HWY_INLINE void MultiplyTilesOf(int64_t height, auto&&... arguments) {
  if (height == kRows) {
    MultiplyTiles<kRows, kVectors>(arguments...);
  } else if constexpr (kRows > 1) {
    MultiplyTilesOf<kRows - 1, kVectors>(height, arguments...);
  }
}

template <int kVectors, typename Element, typename Products>
HWY_INLINE void MultiplyRows(const RowsOf<Element>& rows, Products products, const auto& output) {
  constexpr int kRows = Products::MaxRowsOf(kVectors);
  const TileSplit split(rows.count, kRows);
  products.Begin(split.tiles);
  if (split.taller_rows > 0) {
    MultiplyTilesOf<kRows, kVectors>(split.height + 1, rows, 0, split.taller_rows, products,
                                     output);
  }
  MultiplyTilesOf<kRows, kVectors>(split.height, rows, split.taller_rows, rows.count, products,
                                   output);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_TILES_INL_H_
