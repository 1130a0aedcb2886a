opserve_library(autotune_cache opserve_base SQLite3::SQLite3 nlohmann_json::nlohmann_json
                spdlog::spdlog)
opserve_compile_quickly(opserve_autotune_cache)
