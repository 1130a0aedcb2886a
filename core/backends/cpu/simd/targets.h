#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_TARGETS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_TARGETS_H_

// Include this before Highway's headers. One target per register width keeps the build short.
// Targets with scalable vectors are off because the kernels keep vectors in arrays.
// A file of integer kernels defines OPSERVE_WITH_VNNI first, to get AVX-512 with those
// instructions.
#ifdef OPSERVE_WITH_VNNI
#define OPSERVE_UNUSED_VNNI 0
#else
#define OPSERVE_UNUSED_VNNI HWY_AVX3_DL
#endif
#define HWY_DISABLED_TARGETS                                                                 \
  (HWY_SSSE3 | HWY_SSE4 | OPSERVE_UNUSED_VNNI | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | \
   HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_NEON_BF16 | HWY_RVV)

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_TARGETS_H_
