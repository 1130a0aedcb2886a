set(OPSERVE_HEADERS core)
add_library(opserve_host_libraries STATIC host_libraries.cc)
add_library(opserve_cuda_stand_ins STATIC stand_ins.cc)
foreach(library opserve_host_libraries opserve_cuda_stand_ins)
  opserve_configure_target(${library})
  opserve_compile_quickly(${library})
endforeach()
target_link_libraries(opserve_host_libraries PUBLIC opserve_cuda_providers)
target_link_libraries(opserve_cuda_stand_ins PUBLIC opserve_host_libraries opserve_cuda_kernels)

set(OPSERVE_HEADERS test)
function(opserve_cuda_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  opserve_configure_target(${name})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST)
endfunction()

# Two programs, since each has its own stand-in for CUDA.
opserve_cuda_test(opserve_cuda_tactics_tests
  SOURCES library_tactics_test.cc emulator/emulated_device.cc emulator/indexer_test.cc
          ${PROJECT_SOURCE_DIR}/core/backends/cuda/launch_stream.cc
  LIBRARIES opserve_host_libraries opserve_cuda_launchers opserve_host_kernels opserve_cpu
            opserve_autotune opserve_bench opserve_cuda_checks)
opserve_cuda_test(opserve_cuda_device_tests
  SOURCES cublas_test.cc cudnn_test.cc device_test.cc fake_runtime.cc
  LIBRARIES opserve_cuda_nvidia)
set_source_files_properties(cudnn_test.cc PROPERTIES COMPILE_DEFINITIONS
                            OPSERVE_DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")
