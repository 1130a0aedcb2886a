opserve_library(client opserve_grpc absl::status absl::statusor absl::status_macros)
