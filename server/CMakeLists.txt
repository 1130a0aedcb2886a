set(OPSERVE_HEADERS rpc)
opserve_library(server opserve_runtime opserve_sharing opserve_cpu opserve_onnx opserve_paddle
                opserve_bench opserve_problem_text opserve_services opserve_kserve_proto
                opserve_health_proto opserve_reflection_proto prometheus-cpp::pull CLI11::CLI11
                absl::synchronization absl::log_initialize absl::log_globals absl::log_sink_registry
                nlohmann_json::nlohmann_json)

add_executable(opserve-server main.cc)
opserve_configure_target(opserve-server)
target_link_libraries(opserve-server PRIVATE opserve_server)

# A sanitizer has its own malloc.
if(NOT OPSERVE_SANITIZER)
  find_library(TCMALLOC_LIBRARY tcmalloc_minimal REQUIRED)
  target_link_libraries(opserve_server PUBLIC ${TCMALLOC_LIBRARY})
  set_source_files_properties(heap.cc PROPERTIES COMPILE_DEFINITIONS OPSERVE_TCMALLOC
                                                 SKIP_PRECOMPILE_HEADERS ON)
endif()

# A model repository's folders are searched as the clients search them.
target_sources(opserve_server PRIVATE ${PROJECT_SOURCE_DIR}/client/cpp/model_files.cc)

file(GLOB kserve_sources CONFIGURE_DEPENDS kserve/*.cc)
target_sources(opserve_server PRIVATE ${kserve_sources})
