opserve_library(reference opserve_ops opserve_kernel OpenMP::OpenMP_CXX)
