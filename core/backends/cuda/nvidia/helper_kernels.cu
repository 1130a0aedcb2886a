#include <algorithm>

#include "core/backends/cuda/nvidia/helper_kernels.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerMultiprocessor = 16;

unsigned BlocksFor(int64_t elements, const Launch& launch) {
  return std::clamp<int64_t>((elements + kThreads - 1) / kThreads, 1,
                             launch.multiprocessors * kBlocksPerMultiprocessor);
}

template <typename Bits>
__global__ void Pad(ImagePadding padding, const Bits* __restrict__ source,
                    Bits* __restrict__ target) {
  for (uint32_t index = blockIdx.x * kThreads + threadIdx.x; index < padding.elements();
       index += gridDim.x * kThreads) {
    const int64_t from = padding.SourceOf(index);
    target[index] = from < 0 ? Bits{0} : source[from];
  }
}

__global__ void ClearNans(NanClearing clearing, const void* values, void* data) {
  for (int64_t index = blockIdx.x * kThreads + threadIdx.x; index < clearing.elements;
       index += gridDim.x * kThreads) {
    clearing.Apply(values, data, index);
  }
}

template <typename Bits>
void LaunchPad(const ImagePadding& padding, const void* source, void* target,
               const Launch& launch) {
  Pad<<<BlocksFor(padding.elements(), launch), kThreads, 0, launch.stream>>>(
      padding, static_cast<const Bits*>(source), static_cast<Bits*>(target));
}

}  // namespace

void LaunchPadding(const ImagePadding& padding, const void* source, void* target,
                   const Launch& launch) {
  if (padding.element_bytes == 2) {
    LaunchPad<uint16_t>(padding, source, target, launch);
  } else {
    LaunchPad<uint32_t>(padding, source, target, launch);
  }
}

void LaunchNanClearing(const NanClearing& clearing, const void* values, void* data,
                       const Launch& launch) {
  ClearNans<<<BlocksFor(clearing.elements, launch), kThreads, 0, launch.stream>>>(clearing, values,
                                                                                  data);
}

}  // namespace opserve::cuda
