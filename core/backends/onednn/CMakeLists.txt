opserve_library(onednn opserve_ops opserve_kernel DNNL::dnnl OpenMP::OpenMP_CXX)
