set(OPSERVE_HEADERS core)
opserve_library(server_scheduling opserve_runtime)
