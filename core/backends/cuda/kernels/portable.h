#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PORTABLE_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PORTABLE_H_

#include "core/backends/cuda/launch.h"

// Kernel bodies are compiled twice: by nvcc for the GPU, and by the host's compiler for the tests.

#ifdef __CUDACC__
#define OPSERVE_INLINE OPSERVE_HOST_DEVICE __forceinline__
#define OPSERVE_NOINLINE OPSERVE_HOST_DEVICE inline __noinline__
#else
#define OPSERVE_INLINE inline
#define OPSERVE_NOINLINE inline
#endif

// An array stays in registers only if every loop over it is unrolled.
#ifdef __CUDA_ARCH__
#define OPSERVE_UNROLL _Pragma("unroll")
#define OPSERVE_UNROLL_BY_4 _Pragma("unroll 4")
#define OPSERVE_NO_UNROLL _Pragma("unroll 1")
#else
#define OPSERVE_UNROLL
#define OPSERVE_UNROLL_BY_4
#define OPSERVE_NO_UNROLL
#endif

namespace opserve::cuda {

inline constexpr int kWarpSize = 32;
// A team is a power of two of threads that work on one item: part of a warp, or a whole block.
inline constexpr int kMaxTeamSize = 512;

// The widest access of one thread. Every operand is aligned to it.
inline constexpr int kPackBytes = 16;

// How many elements of `element_bytes` each make a pack.
constexpr int PackWidth(int element_bytes) {
  return element_bytes == 1 ? 8 : kPackBytes / element_bytes;
}

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PORTABLE_H_
