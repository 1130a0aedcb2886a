opserve_library(server_memory opserve_runtime opserve_onnx opserve_paddle absl::synchronization)

# A sanitizer has its own malloc.
if(NOT OPSERVE_SANITIZER)
  find_library(TCMALLOC_LIBRARY tcmalloc_minimal REQUIRED)
  target_link_libraries(opserve_server_memory PUBLIC ${TCMALLOC_LIBRARY})
  set_source_files_properties(heap.cc PROPERTIES COMPILE_DEFINITIONS OPSERVE_TCMALLOC
                                                 SKIP_PRECOMPILE_HEADERS ON)
endif()
