# Each .cu file, compiled for the host after the header that stands in for the GPU's threads.
set(cuda ${PROJECT_SOURCE_DIR}/core/backends/cuda)
file(GLOB kernels CONFIGURE_DEPENDS ${cuda}/kernels/*.cu)
foreach(kernel ${kernels})
  cmake_path(GET kernel STEM name)
  file(CONFIGURE OUTPUT host_${name}.cc CONTENT [[
#include "tests/unit/cuda/emulator/host_grid.h"
#include "core/backends/cuda/kernels/@name@.cu"
]] @ONLY)
  list(APPEND host_kernels ${CMAKE_CURRENT_BINARY_DIR}/host_${name}.cc)
endforeach()

add_library(opserve_host_kernels STATIC ${host_kernels})
target_include_directories(opserve_host_kernels PUBLIC ${PROJECT_SOURCE_DIR})
# A misaligned pack, an index outside an array or an overflow ends the process.
target_compile_options(opserve_host_kernels PRIVATE -O1 -Wall -Wextra -Wno-maybe-uninitialized
                       -fno-strict-aliasing -fsanitize-undefined-trap-on-error
                       -fsanitize=alignment,bounds,shift,signed-integer-overflow)

add_library(opserve_emulated_gpu MODULE emulated_device.cc guarded_provider.cc module.cc
            ${cuda}/launch_stream.cc)
opserve_configure_target(opserve_emulated_gpu)
opserve_compile_quickly(opserve_emulated_gpu)
target_link_libraries(opserve_emulated_gpu PRIVATE opserve_cuda_launchers opserve_cuda_checks
                      opserve_host_kernels opserve_host_libraries)
