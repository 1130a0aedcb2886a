opserve_library(onednn opserve_simd DNNL::dnnl)
