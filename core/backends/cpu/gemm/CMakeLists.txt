opserve_library(gemm opserve_simd)
