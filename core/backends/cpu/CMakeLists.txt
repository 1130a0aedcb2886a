add_subdirectory(simd)
add_subdirectory(gemm)
add_subdirectory(onednn)

opserve_library(cpu opserve_reference opserve_gemm opserve_onednn)
