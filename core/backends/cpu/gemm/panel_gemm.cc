#include <algorithm>
#include <type_traits>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/panel_gemm.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

// Applies the epilogue to a tile whose last vector is partly filled, and stores it. `sums` are the
// tile's accumulators, spilled to memory.
HWY_NOINLINE void StorePartialTile(const PanelGemm& gemm, const float* sums, int64_t rows,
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
    HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) { Accumulate(sums[row][i], left, right[i]); }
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
        sums[row][i] = hn::LoadU(Tag(), bias + i * kLanes);
      }
    }

    const auto* weights = static_cast<const Weight*>(gemm.weights);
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

template <typename Weight, int kVectors, int kRows = MaxRows(kVectors)>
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
  const int64_t tiles = (count + MaxRows(kVectors) - 1) / MaxRows(kVectors);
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

}  // namespace

void PanelLoop(const PanelGemm& gemm) {
  if (gemm.weight_type == DType::kFloat32) return MultiplyColumns<float>(gemm);
  if (gemm.weight_type == DType::kFloat16) return MultiplyColumns<hwy::float16_t>(gemm);
  MultiplyColumns<hwy::bfloat16_t>(gemm);
}

int64_t LaneCount() { return kLanes; }

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(PanelLoop);
HWY_EXPORT(LaneCount);

void MultiplyPanel(const PanelGemm& gemm) { HWY_DYNAMIC_DISPATCH(PanelLoop)(gemm); }

int64_t VectorLanes() { return HWY_DYNAMIC_DISPATCH(LaneCount)(); }

}  // namespace opserve::gemm
#endif  // HWY_ONCE
