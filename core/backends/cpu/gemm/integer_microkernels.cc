#include "core/backends/cpu/gemm/integer_microkernels.h"

#include <algorithm>

#define OPSERVE_WITH_VNNI
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/integer_microkernels.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/guarded_bytes-inl.h"
#include "core/backends/cpu/gemm/sum_writer-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

// The `Output` of tiles-inl.h. It also takes the zero points out of the sums.
template <int kVectors>
class QuantizedOutput {
 public:
  HWY_INLINE explicit QuantizedOutput(const BytePanelGemm& gemm)
      : writer_(gemm.stage, gemm.columns), gemm_(gemm) {
    HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
      const IntVec sums = hn::LoadU(IntTag(), gemm.panels[i / 2].sums + i % 2 * kLanes);
      start_[i] = hn::BitCast(Tag(), hn::NegMulAdd(hn::Set(IntTag(), gemm.row_zero), sums,
                                                   writer_.Bias(gemm.stage, i)));
    }
  }

  template <int kRows>
  HWY_INLINE void Start(Vec (&sums)[kRows][kVectors], int64_t first) const {
    const int64_t size = gemm_.stage.element_bytes();
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) sums[row][i] = start_[i];
      if (size == 1) __builtin_prefetch(RowAt(first + row));
    }
    if (size > 1)
      PrefetchBlock<kRows, kVectors>(static_cast<float*>(RowAt(first)), gemm_.out_stride);
  }

  template <int kRows>
  HWY_INLINE void Store(Vec (&sums)[kRows][kVectors], int64_t first) const {
    if (gemm_.row_sums != nullptr) {
      HWY_UNROLL(24) for (int at = 0; at < kRows * kVectors; ++at) {
        const int i = at % kVectors;
        Vec& sum = sums[at / kVectors][i];
        const IntVec zeros = hn::LoadU(IntTag(), gemm_.panels[i / 2].zeros + i % 2 * kLanes);
        const IntVec row_sum = hn::Set(IntTag(), gemm_.row_sums[first + at / kVectors]);
        sum = hn::BitCast(Tag(), hn::NegMulAdd(row_sum, zeros, hn::BitCast(IntTag(), sum)));
      }
    }
    writer_.Store(sums, RowAt(first), gemm_.out_stride);
  }

 private:
  void* RowAt(int64_t row) const {
    return static_cast<char*>(gemm_.out) + row * gemm_.out_stride * gemm_.stage.element_bytes();
  }

  Vec start_[kVectors];
  SumWriter<kVectors> writer_;
  const BytePanelGemm& gemm_;
};

template <int kVectors>
void MultiplyVectors(const BytePanelGemm& gemm) {
  if constexpr (!kSaturates) {
    const std::span<const float> weights = gemm.panels[0].weights;
    const RunProducts<ByteQuad, uint8_t> products = {
        gemm.runs, reinterpret_cast<const ByteQuad*>(weights.data()),
        kVectors == 4 ? gemm.panels[1].weights.data() - weights.data() : 0, gemm.prefetch};
    MultiplyRows<kVectors>(gemm.rows, products, QuantizedOutput<kVectors>(gemm));
  } else if constexpr (kVectors <= 2) {
    MultiplyGuarded<kVectors>(gemm, QuantizedOutput<kVectors>(gemm));
  }
}

template <int kVectors, typename Sum>
HWY_INLINE void FinishColumns(const RowsOf<Sum> sums, int64_t first, int64_t columns,
                              const SumStage& stage, char* out, int64_t stride) {
  const SumWriter<kVectors> writer(stage, columns);
  IntVec bias[kVectors];
  HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) bias[i] = writer.Bias(stage, i);
  const int64_t out_stride = stride * stage.element_bytes();
  for (int64_t index = 0; index < sums.count; ++index, out += out_stride) {
    const Sum* const from = sums.data + index * sums.stride + first;
    Vec row[1][kVectors];
    HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
      IntVec sum;
      if constexpr (std::is_same_v<Sum, float>) {
        sum = hn::ConvertInRangeTo(IntTag(), writer.Load(Tag(), from, i));
      } else {
        sum = writer.Load(IntTag(), from, i);
      }
      row[0][i] = hn::BitCast(Tag(), hn::Add(sum, bias[i]));
    }
    writer.Store(row, out, 0);
  }
}

HWY_INLINE void Finish(const auto& sums, int64_t columns, const SumStage& stage, void* out) {
  for (int64_t first = 0; first < columns; first += 4 * kLanes) {
    const int64_t count = std::min(4 * kLanes, columns - first);
    char* const to = static_cast<char*>(out) + first * stage.element_bytes();
    count > 2 * kLanes ? FinishColumns<4>(sums, first, count, stage.AtColumn(first), to, columns)
                       : FinishColumns<2>(sums, first, count, stage.AtColumn(first), to, columns);
  }
}

}  // namespace

bool Saturates() { return kSaturates; }

void BytePanelLoop(const BytePanelGemm& gemm) {
  if (gemm.columns <= kLanes) return MultiplyVectors<1>(gemm);
  gemm.columns <= 2 * kLanes ? MultiplyVectors<2>(gemm) : MultiplyVectors<4>(gemm);
}

void FinishFloats(const Rows& sums, int64_t columns, const SumStage& stage, void* out) {
  Finish(sums, columns, stage, out);
}

void FinishIntegers(const RowsOf<int32_t>& sums, int64_t columns, const SumStage& stage,
                    void* out) {
  Finish(sums, columns, stage, out);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(Saturates);
HWY_EXPORT(BytePanelLoop);
HWY_EXPORT(FindLoop);
HWY_EXPORT(WidenLoop);
HWY_EXPORT(FinishFloats);
HWY_EXPORT(FinishIntegers);

bool ByteProductsSaturate() { return HWY_DYNAMIC_DISPATCH(Saturates)(); }

void MultiplyBytePanel(const BytePanelGemm& gemm) { HWY_DYNAMIC_DISPATCH(BytePanelLoop)(gemm); }

bool FindLargeWords(const BytePanelGemm& gemm, int64_t run_words, int32_t* list) {
  return HWY_DYNAMIC_DISPATCH(FindLoop)(gemm, run_words, list);
}

void WidenWords(const uint8_t* in, int64_t words, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(WidenLoop)(in, words, out);
}

void FinishSums(const Rows& sums, int64_t columns, const SumStage& stage, void* out) {
  HWY_DYNAMIC_DISPATCH(FinishFloats)(sums, columns, stage, out);
}

void FinishSums(const RowsOf<int32_t>& sums, int64_t columns, const SumStage& stage, void* out) {
  HWY_DYNAMIC_DISPATCH(FinishIntegers)(sums, columns, stage, out);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
