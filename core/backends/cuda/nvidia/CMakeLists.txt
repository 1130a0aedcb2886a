opserve_cuda_objects(cuda_helpers)
opserve_library(cuda_nvidia opserve_cuda_device opserve_cuda_providers opserve_cuda_helpers
                spdlog::spdlog)
opserve_compile_quickly(opserve_cuda_nvidia)
add_subdirectory(frontend)
target_link_libraries(opserve_cuda_nvidia PRIVATE opserve_cuda_frontend)
