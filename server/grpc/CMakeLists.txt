set(OPSERVE_HEADERS rpc)
opserve_library(server_grpc opserve_api opserve_health_proto opserve_reflection_proto gRPC::grpc++)
