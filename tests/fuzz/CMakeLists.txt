opserve_library(fuzz opserve_runtime opserve_cpu opserve_onnx opserve_paddle opserve_problem_text
                opserve_proto opserve_model_config opserve_http_codec)
# The rest of the command needs gRPC.
target_sources(opserve_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/client/cli/npy.cc)
opserve_compile_quickly(opserve_fuzz)

add_executable(opserve-fuzz main.cc)
opserve_configure_target(opserve-fuzz)
target_link_libraries(opserve-fuzz PRIVATE opserve_fuzz)
if(OPSERVE_SANITIZER STREQUAL address)
  target_compile_definitions(opserve-fuzz PRIVATE OPSERVE_LIBFUZZER)
  target_link_options(opserve-fuzz PRIVATE -fsanitize=fuzzer)
endif()
