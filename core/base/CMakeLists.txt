opserve_library(base absl::status absl::statusor absl::status_macros absl::strings absl::str_format
                absl::function_ref absl::flat_hash_map absl::flat_hash_set OpenSSL::Crypto
                xxHash::xxhash Threads::Threads utf8_range::utf8_validity)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS OPSERVE_VERSION="${PROJECT_VERSION}")
