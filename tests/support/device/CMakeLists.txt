add_library(opserve_scripted STATIC scripted_provider.cc test_device.cc)
opserve_configure_target(opserve_scripted)
target_link_libraries(opserve_scripted PUBLIC opserve_kernel)

add_library(opserve_test_device MODULE module.cc)
opserve_configure_target(opserve_test_device)
target_link_libraries(opserve_test_device PRIVATE opserve_scripted nlohmann_json::nlohmann_json)

add_library(opserve_failing_disk MODULE failing_disk.cc)
opserve_configure_target(opserve_failing_disk)
target_link_libraries(opserve_failing_disk PRIVATE opserve_kernel SQLite3::SQLite3)
add_dependencies(opserve_test_device opserve_failing_disk)

# A sanitizer has its own operator new.
if(NOT OPSERVE_SANITIZER)
  add_executable(opserve_failing_heap failing_heap.cc)
  opserve_configure_target(opserve_failing_heap)
  opserve_compile_quickly(opserve_failing_heap)
  target_link_libraries(opserve_failing_heap PRIVATE opserve_runtime opserve_cpu)
endif()

if(TARGET opserve_cuda)
  add_library(opserve_stand_in_gpu MODULE stand_in_module.cc)
  opserve_configure_target(opserve_stand_in_gpu)
  opserve_compile_quickly(opserve_stand_in_gpu)
  target_link_libraries(opserve_stand_in_gpu PRIVATE opserve_scripted opserve_cuda_stand_ins)
endif()
