// Ends the tiles of a product that gives floats. Highway includes it once for each instruction set.
#if defined(OPSERVE_CORE_BACKENDS_CPU_GEMM_FLOAT_OUTPUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_GEMM_FLOAT_OUTPUT_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_GEMM_FLOAT_OUTPUT_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_FLOAT_OUTPUT_INL_H_
#endif

#include <algorithm>

#include "core/backends/cpu/gemm/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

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

// Before AVX-512, a masked store is slow on some CPUs.
inline constexpr bool kHasMasks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

// The rows of floats that come before rounded weights. See PanelGemm.
template <typename Weight>
inline constexpr int64_t kScaleRows = std::is_same_v<Weight, ByteQuad>    ? 2
                                      : std::is_same_v<Weight, Int16Pair> ? 1
                                                                          : 0;

template <typename Weight>
struct FloatOutput {
  template <int kRows, int kVectors>
  HWY_INLINE void Start(Vec (&sums)[kRows][kVectors], int64_t first) const {
    const int64_t offset = first * gemm.out_stride;
    PrefetchBlock<kRows, kVectors>(gemm.out + offset, gemm.out_stride);
    if (gemm.epilogue.residual != nullptr) {
      PrefetchBlock<kRows, kVectors>(gemm.epilogue.residual + offset, gemm.out_stride);
    }
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
        sums[row][i] = kIsInteger<Weight> ? Splat(0) : hn::LoadU(Tag(), bias + i * kLanes);
      }
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void Store(Vec (&sums)[kRows][kVectors], int64_t first) const {
    constexpr int kWidth = kVectors * kLanes;
    const int64_t offset = first * gemm.out_stride;
    if constexpr (kIsInteger<Weight>) Rescale(sums, first);
    if (HWY_UNLIKELY(gemm.columns < kWidth)) {
      if constexpr (kHasMasks) return StoreMasked(sums, offset);
      HWY_ALIGN float partial[kRows * kWidth];
      StoreBlock(sums, partial, kWidth);
      return StorePartialTile(gemm, partial, kRows, offset);
    }
    const TileEpilogue& epilogue = gemm.epilogue;
    if (gemm.accumulate) AddBlock(sums, gemm.out + offset, gemm.out_stride);
    if (epilogue.residual != nullptr) AddBlock(sums, epilogue.residual + offset, gemm.out_stride);
    Activate(epilogue.activation, sums);
    StoreBlock(sums, gemm.out + offset, gemm.out_stride);
  }

  // For a tile whose last vector is partly filled.
  template <int kRows, int kVectors>
  HWY_INLINE void StoreMasked(Vec (&sums)[kRows][kVectors], int64_t offset) const {
    const auto mask = hn::FirstN(Tag(), gemm.columns - (kVectors - 1) * kLanes);
    const int64_t stride = gemm.out_stride;
    float* const out = gemm.out + offset;
    const auto each = [&](const auto& visit) OPSERVE_INLINE {
      HWY_UNROLL(24) for (int at = 0; at < kRows * kVectors; ++at) {
        const int i = at % kVectors;
        visit(sums[at / kVectors][i], at / kVectors * stride + i * kLanes, i + 1 == kVectors);
      }
    };
    const auto add = [&](const float* from) OPSERVE_INLINE {
      each([&](Vec& sum, int64_t at, bool last) OPSERVE_INLINE {
        sum = hn::Add(sum,
                      last ? hn::MaskedLoad(mask, Tag(), from + at) : hn::LoadU(Tag(), from + at));
      });
    };
    if (gemm.accumulate) add(out);
    if (gemm.epilogue.residual != nullptr) add(gemm.epilogue.residual + offset);
    Activate(gemm.epilogue.activation, sums);
    each([&](Vec sum, int64_t at, bool last) OPSERVE_INLINE {
      last ? hn::BlendedStore(sum, mask, Tag(), out + at) : hn::StoreU(sum, Tag(), out + at);
    });
  }

  // Turns integer sums into floats, and adds the bias.
  template <int kRows, int kVectors>
  HWY_INLINE void Rescale(Vec (&sums)[kRows][kVectors], int64_t first) const {
    constexpr int64_t kWidth = (kVectors == 4 ? 2 : kVectors) * kLanes;
    HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
      const float* const scales = static_cast<const float*>(gemm.weights) + i * kLanes % kWidth +
                                  i * kLanes / kWidth * gemm.panel_stride;
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        const RowScale& own = gemm.row_scales[first + row];
        Vec sum = hn::ConvertTo(Tag(), hn::BitCast(IntTag(), sums[row][i]));
        if constexpr (std::is_same_v<Weight, ByteQuad>) {
          sum = hn::NegMulAdd(hn::Set(Tag(), own.zero), hn::Load(Tag(), scales + kWidth), sum);
        }
        sums[row][i] = hn::MulAdd(hn::Mul(sum, hn::Load(Tag(), scales)), hn::Set(Tag(), own.scale),
                                  hn::LoadU(Tag(), bias + i * kLanes));
      }
    }
  }

  const PanelGemm& gemm;
  const float* bias;  // Whole vectors.
};

template <typename Weight, int kVectors>
void MultiplyVectors(const PanelGemm& gemm) {
  constexpr int64_t kWidth = (kVectors == 4 ? 2 : kVectors) * kLanes;
  static constexpr float kNoBias[kVectors * kLanes] = {};
  float padded_bias[kVectors * kLanes];
  const float* bias = gemm.epilogue.bias == nullptr ? kNoBias : gemm.epilogue.bias;
  if (gemm.columns < kVectors * kLanes) {
    std::fill(std::copy_n(bias, gemm.columns, padded_bias), std::end(padded_bias), 0.0F);
    bias = padded_bias;
  }
  const RunProducts<Weight> products = {
      gemm.runs, static_cast<const Weight*>(gemm.weights) + kScaleRows<Weight> * kWidth,
      gemm.panel_stride * kPerFloat<Weight>, gemm.prefetch};
  MultiplyRows<kVectors>(gemm.rows, products, FloatOutput<Weight>{gemm, bias});
}

template <typename Weight>
void MultiplyColumns(const PanelGemm& gemm) {
  if (gemm.columns <= kLanes) return MultiplyVectors<Weight, 1>(gemm);
  if (gemm.columns <= 2 * kLanes) return MultiplyVectors<Weight, 2>(gemm);
  if (gemm.columns <= 3 * kLanes) return MultiplyVectors<Weight, 3>(gemm);
  MultiplyVectors<Weight, 4>(gemm);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_FLOAT_OUTPUT_INL_H_
