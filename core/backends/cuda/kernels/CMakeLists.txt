opserve_cuda_objects(cuda_device_code)

# The providers leave the Launch* functions open: the emulator links its own build of the .cu files.
opserve_library(cuda_launchers opserve_kernel opserve_ops)
opserve_compile_quickly(opserve_cuda_launchers)

add_library(opserve_cuda_kernels INTERFACE)
target_link_libraries(opserve_cuda_kernels
                      INTERFACE opserve_cuda_launchers opserve_cuda_device_code opserve_cuda_launch)

if(OPSERVE_BUILD_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/unit/cuda/emulator ${PROJECT_BINARY_DIR}/emulator)
endif()
