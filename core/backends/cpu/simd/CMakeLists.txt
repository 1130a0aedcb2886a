opserve_library(simd opserve_ops opserve_kernel hwy::hwy)

if(OPSERVE_SANITIZER)
  # A sanitizer's checks keep the `omp simd` loop from being vectorised.
  set_source_files_properties(quantization.cc PROPERTIES COMPILE_OPTIONS -Wno-pass-failed)
endif()
