opserve_library(paddle opserve_formats opserve_opdesc opserve_paddle_proto
                nlohmann_json::nlohmann_json)
opserve_compile_quickly(opserve_paddle)
