opserve_cuda_objects(cuda_gate)
opserve_library(cuda_device opserve_cuda_launch opserve_cuda_gate opserve_cuda_checks
                CUDA::cublasLt opserve_cudnn)
opserve_compile_quickly(opserve_cuda_device)
