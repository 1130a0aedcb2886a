# opserve_proto_library(NAME PROTO PLUGIN DEPS...) compiles one .proto; PLUGIN is cpp or grpc.
function(opserve_proto_library name proto plugin)
  string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${proto})
  set(flags --${plugin}_out=${CMAKE_CURRENT_BINARY_DIR})
  if(plugin STREQUAL grpc)
    string(APPEND stem .grpc)
    list(APPEND flags --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${proto}
    DEPENDS ${proto})
  add_library(opserve_${name} STATIC ${stem}.pb.cc)
  target_include_directories(opserve_${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  opserve_compile_quickly(opserve_${name})
  target_link_libraries(opserve_${name} PUBLIC ${ARGN})
endfunction()

opserve_proto_library(op_desc_proto opserve/v1/op_desc.proto cpp protobuf::libprotobuf)
opserve_proto_library(paddle_proto opserve/paddle/program.proto cpp opserve_op_desc_proto)
opserve_proto_library(proto opserve/v1/opserve.proto cpp opserve_op_desc_proto)
opserve_proto_library(grpc opserve/v1/opserve.proto grpc opserve_proto gRPC::grpc++)

# Every further file in opserve/v1 is a service, and may import the two above.
add_library(opserve_services INTERFACE)
target_link_libraries(opserve_services INTERFACE opserve_grpc)
file(GLOB services CONFIGURE_DEPENDS opserve/v1/*.proto)
list(FILTER services EXCLUDE REGEX "/(op_desc|opserve)\\.proto$")
foreach(path ${services})
  cmake_path(GET path STEM name)
  opserve_proto_library(${name}_proto opserve/v1/${name}.proto cpp opserve_proto)
  opserve_proto_library(${name}_grpc opserve/v1/${name}.proto grpc opserve_${name}_proto gRPC::grpc++)
  target_link_libraries(opserve_services INTERFACE opserve_${name}_grpc)
endforeach()

opserve_proto_library(infer_proto inference/infer.proto cpp protobuf::libprotobuf)
opserve_proto_library(model_config_proto inference/model_config.proto cpp protobuf::libprotobuf)
opserve_proto_library(kserve_proto inference/grpc_service.proto cpp
                      opserve_infer_proto opserve_model_config_proto)

opserve_proto_library(health_proto grpc/health/v1/health.proto cpp protobuf::libprotobuf)
opserve_proto_library(reflection_proto grpc/reflection/v1/reflection.proto cpp protobuf::libprotobuf)
