opserve_library(onednn opserve_simd DNNL::dnnl OpenMP::OpenMP_CXX)
