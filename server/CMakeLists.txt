set(OPSERVE_HEADERS proto)
foreach(folder memory call auth models telemetry api grpc http)
  add_subdirectory(${folder})
endforeach()

set(OPSERVE_HEADERS core)
opserve_library(server opserve_server_grpc opserve_server_http opserve_api_opserve opserve_api_kserve opserve_cpu
                opserve_sharing CLI11::CLI11)
opserve_compile_quickly(opserve_server)

add_executable(opserve-server main.cc)
opserve_configure_target(opserve-server)
opserve_compile_quickly(opserve-server)
target_link_libraries(opserve-server PRIVATE opserve_server)
