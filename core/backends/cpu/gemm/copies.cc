#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/copies.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
#include "core/backends/cpu/simd/float_vectors-inl.h"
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

void CopyLoop(const StridedMatrix& in, int64_t rows, int64_t columns, float* out, int64_t width) {
  const int64_t whole = columns / kLanes * kLanes;
  if (in.column_stride != 1) {
    for (int64_t row = 0; row < rows && whole < columns; ++row) {
      hn::Store(Splat(0), Tag(), out + row * width + whole);
    }
    simd::HWY_NAMESPACE::Transpose(in.data, in.column_stride, columns, rows, 1, out, width);
    return;
  }
  for (const float* from = in.data; rows > 0; --rows, from += in.row_stride, out += width) {
    for (int64_t i = 0; i < whole; i += kLanes)
      hn::Store(hn::LoadU(Tag(), from + i), Tag(), out + i);
    if (whole < columns)
      hn::Store(hn::LoadN(Tag(), from + whole, columns - whole), Tag(), out + whole);
  }
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(InterleaveLoop);
HWY_EXPORT(CopyLoop);

void CopyBlock(const StridedMatrix& in, int64_t rows, int64_t columns, float* out, int64_t width) {
  HWY_DYNAMIC_DISPATCH(CopyLoop)(in, rows, columns, out, width);
}

void Interleave(const float* in, int64_t plane, int64_t channels, int64_t pixels, float* out) {
  HWY_DYNAMIC_DISPATCH(InterleaveLoop)(in, plane, channels, pixels, out);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
