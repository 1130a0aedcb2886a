// Turns integer sums into a quantised op's output. Highway includes it once for each instruction
// set.
#if defined(OPSERVE_CORE_BACKENDS_CPU_GEMM_SUM_WRITER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_GEMM_SUM_WRITER_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_GEMM_SUM_WRITER_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_SUM_WRITER_INL_H_
#endif

#include <algorithm>

#include "core/backends/cpu/gemm/integer_microkernels.h"
#include "core/backends/cpu/gemm/tiles-inl.h"
#include "core/backends/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

// Applies a SumStage to up to four vectors of columns.
template <int kVectors>
class SumWriter {
 public:
  HWY_INLINE SumWriter(const SumStage& stage, int64_t columns)
      : rounder_(stage.zero, stage.low, stage.high, stage.flip),
        columns_(columns),
        output_(stage.output) {
    HWY_UNROLL(4) for (int i = 0; i < kVectors; ++i) {
      scale_[i] = stage.scale_by_column ? Load(Tag(), stage.scale, i)
                                        : Splat(stage.scale == nullptr ? 1 : *stage.scale);
    }
  }

  HWY_INLINE IntVec Bias(const SumStage& stage, int vector) const {
    return stage.bias == nullptr ? hn::Zero(IntTag()) : Load(IntTag(), stage.bias, vector);
  }

  // The sums are integers in the bits of floats, and include the bias. `stride` is in elements.
  template <int kRows>
  HWY_INLINE void Store(Vec (&sums)[kRows][kVectors], void* out, int64_t stride) const {
    if (output_ != SumStage::Output::kInt32) {
      HWY_UNROLL(24) for (int i = 0; i < kRows * kVectors; ++i) {
        Vec& sum = sums[i / kVectors][i % kVectors];
        sum = hn::Mul(hn::ConvertTo(Tag(), hn::BitCast(IntTag(), sum)), scale_[i % kVectors]);
      }
    }
    if (output_ == SumStage::Output::kBytes) {
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        rounder_.Store(sums[row], columns_, static_cast<uint8_t*>(out) + row * stride);
      }
    } else if (columns_ == kVectors * kLanes) {
      StoreBlock(sums, static_cast<float*>(out), stride);
    } else {
      HWY_ALIGN float whole[kRows][kVectors * kLanes];
      StoreBlock(sums, whole[0], kVectors * kLanes);
      HWY_UNROLL(1) for (int row = 0; row < kRows; ++row) {
        std::copy_n(whole[row], columns_, static_cast<float*>(out) + row * stride);
      }
    }
  }

  template <typename D>
  HWY_INLINE hn::Vec<D> Load(D tag, const hn::TFromD<D>* row, int vector) const {
    const int64_t lanes = columns_ - vector * kLanes;
    if (lanes <= 0) return hn::Zero(tag);
    row += vector * kLanes;
    return lanes >= kLanes ? hn::LoadU(tag, row) : hn::LoadN(tag, row, lanes);
  }

 private:
  Vec scale_[kVectors];
  simd::HWY_NAMESPACE::ByteRounder rounder_;
  int64_t columns_;
  SumStage::Output output_;
};

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_SUM_WRITER_INL_H_
