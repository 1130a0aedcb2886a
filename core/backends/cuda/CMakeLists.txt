# The backend modules that this machine can build.
add_custom_target(opserve_modules)

if(OPSERVE_SANITIZER)
  return()
endif()

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "There is no nvcc, so the GPU backend is not built")
  return()
endif()
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ENV CUDNN_ROOT ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY libcudnn.so.9 HINTS ENV CUDNN_ROOT ${CUDAToolkit_LIBRARY_DIR}
             PATH_SUFFIXES lib)
# scripts/build installs it.
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${CMAKE_PREFIX_PATH}
          PATH_SUFFIXES cudnn-frontend/include)
if(CUDAToolkit_VERSION VERSION_LESS 13 OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY
   OR NOT CUDNN_FRONTEND_INCLUDE_DIR)
  message(WARNING "The GPU backend is not built. It needs CUDA 13 (found ${CUDAToolkit_VERSION}), "
          "cuDNN 9 (${CUDNN_LIBRARY}, ${CUDNN_INCLUDE_DIR}; set CUDNN_ROOT) and cudnn-frontend "
          "(${CUDNN_FRONTEND_INCLUDE_DIR}).")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
# Code for 8.0 also runs on 8.6 and 8.9. For later cards the driver compiles the PTX of 9.0.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile kernels for")
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})

add_library(opserve_cudnn INTERFACE)
target_include_directories(opserve_cudnn SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
target_link_libraries(opserve_cudnn INTERFACE ${CUDNN_LIBRARY})

add_library(opserve_cuda_checks STATIC check_problems.cc)
opserve_configure_target(opserve_cuda_checks)
target_link_libraries(opserve_cuda_checks PUBLIC opserve_base)

add_library(opserve_cuda_launch STATIC errors.cc launch_stream.cc)
opserve_configure_target(opserve_cuda_launch)
opserve_compile_quickly(opserve_cuda_launch)
target_link_libraries(opserve_cuda_launch PUBLIC opserve_kernel opserve_ops CUDA::cudart)

# opserve_cuda_objects(NAME) builds every .cu file of the current folder as opserve_NAME.
function(opserve_cuda_objects name)
  file(GLOB sources CONFIGURE_DEPENDS *.cu)
  add_library(opserve_${name} STATIC ${sources})
  target_include_directories(opserve_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(opserve_${name} PRIVATE --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra)
  target_link_libraries(opserve_${name} PUBLIC CUDA::cudart)
endfunction()

add_subdirectory(device)
add_subdirectory(kernels)
add_subdirectory(nvidia)
add_subdirectory(providers)

add_library(opserve_cuda MODULE module.cc)
opserve_configure_target(opserve_cuda)
opserve_compile_quickly(opserve_cuda)
target_link_libraries(opserve_cuda PRIVATE opserve_cuda_kernels opserve_cuda_nvidia)
# A missing symbol should fail the build, not the server's start.
target_link_options(opserve_cuda PRIVATE LINKER:--no-undefined)
add_dependencies(opserve_modules opserve_cuda)
