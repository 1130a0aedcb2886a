opserve_library(cpu opserve_reference opserve_simd opserve_onednn OpenMP::OpenMP_CXX)
