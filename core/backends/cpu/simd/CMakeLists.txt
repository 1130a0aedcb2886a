opserve_library(simd opserve_ops opserve_kernel hwy::hwy)
