opserve_library(onednn opserve_gemm DNNL::dnnl)
