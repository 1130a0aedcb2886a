opserve_library(server_models opserve_model_config opserve_server_memory
                opserve_proto)
add_subdirectory(config)
add_subdirectory(repository)
