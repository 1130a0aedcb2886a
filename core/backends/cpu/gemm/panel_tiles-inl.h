// The tiles of MultiplyPanel, for every type of weight. Highway includes it once for each
// instruction set.
#if defined(OPSERVE_CORE_BACKENDS_CPU_GEMM_PANEL_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_GEMM_PANEL_TILES_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_GEMM_PANEL_TILES_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_PANEL_TILES_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "core/backends/cpu/gemm/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

// Two 16-bit integers that follow each other along the depth. They take the place of one float, in
// the rows as in the weights, and the sums are then 32-bit integers in the bits of floats.
struct Int16Pair {
  float bits;
};

template <typename Weight>
inline constexpr bool kIsPair = std::is_same_v<Weight, Int16Pair>;

// Without VNNI, the products of pairs need a register of their own.
template <typename Weight>
constexpr int MaxRowsOf(int vectors) {
  return MaxRows(vectors) - (kIsPair<Weight> && vectors == 3 && HWY_TARGET == HWY_AVX2 ? 1 : 0);
}

HWY_INLINE void AccumulatePairs(Vec& sum, Vec x, Vec y) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  asm volatile("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  Vec products;
  asm volatile("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
               : "+v"(sum.raw), "=&v"(products.raw)
               : "v"(x.raw), "v"(y.raw));
#else
  const hn::RebindToSigned<Tag> ints;
  const hn::Repartition<int16_t, Tag> shorts;
  const auto products =
      hn::WidenMulPairwiseAdd(ints, hn::BitCast(shorts, x), hn::BitCast(shorts, y));
  sum = hn::BitCast(Tag(), hn::Add(hn::BitCast(ints, sum), products));
#endif
}

// Turns integer sums into floats, and adds the bias.
template <int kRows, int kVectors>
HWY_INLINE void Rescale(Vec (&sums)[kRows][kVectors], const float* row_scales,
                        const float* column_scales, const float* bias) {
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    const Vec row_scale = hn::Set(Tag(), row_scales[row]);
    HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
      const Vec sum = hn::ConvertTo(Tag(), hn::BitCast(hn::RebindToSigned<Tag>(), sums[row][i]));
      sums[row][i] = hn::MulAdd(hn::Mul(sum, hn::Load(Tag(), column_scales + i * kLanes)),
                                row_scale, hn::LoadU(Tag(), bias + i * kLanes));
    }
  }
}

// Applies the epilogue to a tile whose last vector is partly filled, and stores it. `sums` are the
// tile's accumulators, spilled to memory.
HWY_NOINLINE inline void StorePartialTile(const PanelGemm& gemm, const float* sums, int64_t rows,
                                          int64_t offset) {
  const TileEpilogue epilogue = gemm.epilogue;
  const int64_t columns = gemm.columns;
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  const auto apply_epilogue = [&](Vec sum, int64_t at, const auto& load) OPSERVE_INLINE {
    if (gemm.accumulate) sum = hn::Add(sum, load(gemm.out + at));
    if (epilogue.residual != nullptr) sum = hn::Add(sum, load(epilogue.residual + at));
    Vec value[1][1] = {{sum}};
    Activate(epilogue.activation, value);
    return value[0][0];
  };
  const auto load_whole = [](const float* from) OPSERVE_INLINE { return hn::LoadU(Tag(), from); };
  const auto load_part = [&](const float* from)
                             OPSERVE_INLINE { return hn::LoadN(Tag(), from, columns); };
  for (; rows > 0; --rows, sums += width, offset += gemm.out_stride) {
    float* const out = gemm.out + offset;
    if (columns < kLanes) {
      hn::StoreN(apply_epilogue(load_whole(sums), offset, load_part), Tag(), out, columns);
      continue;
    }
    // The last vector overlaps the one before it, so it is read before that is written.
    const int64_t last = columns - kLanes;
    const Vec tail = apply_epilogue(load_whole(sums + last), offset + last, load_whole);
    for (int64_t i = 0; i < last; i += kLanes) {
      hn::StoreU(apply_epilogue(load_whole(sums + i), offset + i, load_whole), Tag(), out + i);
    }
    hn::StoreU(tail, Tag(), out + last);
  }
}

template <typename Weight>
HWY_INLINE Vec LoadWeights(const Weight* weights) {
  if constexpr (std::is_same_v<Weight, float>) {
    return hn::Load(Tag(), weights);
  } else if constexpr (kIsPair<Weight>) {
    return hn::Load(Tag(), &weights->bits);
  } else {
    return hn::PromoteTo(Tag(), hn::Load(hn::Rebind<Weight, Tag>(), weights));
  }
}

template <int kRows, int kVectors, typename Weight>
HWY_INLINE void AddOuterProduct(Vec (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                                int64_t position, const Weight* weights) {
  Vec right[kVectors];
  HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) { right[i] = LoadWeights(weights + i * kLanes); }
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    const Vec left = hn::Set(Tag(), rows[row][position]);
    HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
      (kIsPair<Weight> ? AccumulatePairs(sums[row][i], left, right[i])
                       : Accumulate(sums[row][i], left, right[i]));
    }
  }
}

// Rows [first, end), in tiles of kRows.
template <typename Weight, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelGemm& gemm, int64_t first, int64_t end,
                                const float* bias, Prefetcher& shared_prefetcher) {
  constexpr int kWidth = kVectors * kLanes;
  const Rows& left = gemm.rows;
  Prefetcher prefetcher = shared_prefetcher;
  for (; first < end; first += kRows) {
    const int64_t offset = first * gemm.out_stride;
    PrefetchBlock<kRows, kVectors>(gemm.out + offset, gemm.out_stride);
    if (gemm.epilogue.residual != nullptr) {
      PrefetchBlock<kRows, kVectors>(gemm.epilogue.residual + offset, gemm.out_stride);
    }
    const float* rows[kRows];
    Vec sums[kRows][kVectors];
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      rows[row] = left.data + (left.offsets != nullptr ? left.offsets[first + row]
                                                       : (first + row) * left.stride);
      HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
        sums[row][i] = kIsPair<Weight> ? Splat(0) : hn::LoadU(Tag(), bias + i * kLanes);
      }
    }

    const auto* weights = static_cast<const Weight*>(gemm.weights) + (kIsPair<Weight> ? kWidth : 0);
    for (const Run& run : gemm.runs) {
      int64_t position = run.offset;
      const int64_t stop = position + run.length;
      for (; position <= stop - kUnroll; position += kUnroll, weights += kUnroll * kWidth) {
        prefetcher.Advance();
        HWY_UNROLL(4) for (int i = 0; i < kUnroll; ++i) {
          AddOuterProduct(sums, rows, position + i, weights + i * kWidth);
        }
      }
      HWY_UNROLL(1) for (; position < stop; ++position, weights += kWidth) {
        AddOuterProduct(sums, rows, position, weights);
      }
    }

    if constexpr (kIsPair<Weight>) {
      Rescale(sums, gemm.row_scales + first, static_cast<const float*>(gemm.weights), bias);
    }
    if (HWY_UNLIKELY(gemm.columns < kWidth)) {
      HWY_ALIGN float partial[kRows * kWidth];
      StoreBlock(sums, partial, kWidth);
      StorePartialTile(gemm, partial, kRows, offset);
      continue;
    }
    const TileEpilogue& epilogue = gemm.epilogue;
    if (gemm.accumulate) AddBlock(sums, gemm.out + offset, gemm.out_stride);
    if (epilogue.residual != nullptr) AddBlock(sums, epilogue.residual + offset, gemm.out_stride);
    Activate(epilogue.activation, sums);
    StoreBlock(sums, gemm.out + offset, gemm.out_stride);
  }
  shared_prefetcher = prefetcher;
}

template <typename Weight, int kVectors, int kRows = MaxRowsOf<Weight>(kVectors)>
HWY_INLINE void MultiplyTilesOf(int64_t rows, const PanelGemm& gemm, int64_t first, int64_t end,
                                const float* bias, Prefetcher& prefetcher) {
  if (rows == kRows) {
    MultiplyTiles<Weight, kRows, kVectors>(gemm, first, end, bias, prefetcher);
  } else if constexpr (kRows > 1) {
    MultiplyTilesOf<Weight, kVectors, kRows - 1>(rows, gemm, first, end, bias, prefetcher);
  }
}

template <typename Weight, int kVectors>
void MultiplyRows(const PanelGemm& gemm) {
  float padded_bias[kVectors * kLanes] = {};
  const float* bias = gemm.epilogue.bias;
  if (bias == nullptr || gemm.columns < kVectors * kLanes) {
    if (bias != nullptr) std::copy_n(bias, gemm.columns, padded_bias);
    bias = padded_bias;
  }

  // Make the tiles nearly equal in height, because a short one has too few independent sums to keep
  // the FMA units busy.
  const int64_t count = gemm.rows.count;
  const int64_t tiles = (count + MaxRowsOf<Weight>(kVectors) - 1) / MaxRowsOf<Weight>(kVectors);
  const int64_t height = count / tiles;
  const int64_t taller_rows = count % tiles * (height + 1);

  int64_t turns = 0;
  for (const Run& run : gemm.runs) turns += tiles * (run.length / kUnroll);
  Prefetcher prefetcher(gemm.prefetch, turns);

  if (taller_rows > 0) {
    MultiplyTilesOf<Weight, kVectors>(height + 1, gemm, 0, taller_rows, bias, prefetcher);
  }
  MultiplyTilesOf<Weight, kVectors>(height, gemm, taller_rows, count, bias, prefetcher);
}

template <typename Weight>
void MultiplyColumns(const PanelGemm& gemm) {
  if (gemm.columns <= kLanes) return MultiplyRows<Weight, 1>(gemm);
  if (gemm.columns <= 2 * kLanes) return MultiplyRows<Weight, 2>(gemm);
  MultiplyRows<Weight, 3>(gemm);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_PANEL_TILES_INL_H_
