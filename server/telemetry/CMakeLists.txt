opserve_library(server_telemetry opserve_server_models opserve_server_auth prometheus-cpp::core
                absl::log_initialize absl::log_globals absl::log_sink_registry
                nlohmann_json::nlohmann_json)
