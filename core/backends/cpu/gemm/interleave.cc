#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/interleave.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

void InterleaveLoop(const float* in, int64_t plane, int64_t channels, int64_t pixels, float* out) {
  int64_t x = 0;
  for (; channels == 3 && x + kLanes <= pixels; x += kLanes) {
    hn::StoreInterleaved3(hn::LoadU(Tag(), in + x), hn::LoadU(Tag(), in + plane + x),
                          hn::LoadU(Tag(), in + 2 * plane + x), Tag(), out + 3 * x);
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t i = x; i < pixels; ++i) out[i * channels + channel] = in[channel * plane + i];
  }
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(InterleaveLoop);

void Interleave(const float* in, int64_t plane, int64_t channels, int64_t pixels, float* out) {
  HWY_DYNAMIC_DISPATCH(InterleaveLoop)(in, plane, channels, pixels, out);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
