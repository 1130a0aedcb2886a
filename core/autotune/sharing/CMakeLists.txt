find_package(hiredis CONFIG REQUIRED)

opserve_library(sharing opserve_autotune_cache hiredis::hiredis OpenSSL::SSL spdlog::spdlog)
opserve_compile_quickly(opserve_sharing)
