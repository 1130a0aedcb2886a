# cudnn-frontend is a great deal of inline code that runs once for each problem.
add_library(opserve_cuda_frontend STATIC attention_graph.cc)
target_include_directories(opserve_cuda_frontend PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(opserve_cuda_frontend SYSTEM PRIVATE ${CUDNN_FRONTEND_INCLUDE_DIR})
target_compile_definitions(opserve_cuda_frontend PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
target_compile_options(opserve_cuda_frontend PRIVATE -O0 -Wall -Wextra)
target_link_libraries(opserve_cuda_frontend PRIVATE opserve_cudnn CUDA::cudart)
