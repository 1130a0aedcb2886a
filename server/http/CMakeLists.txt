add_subdirectory(codec)
opserve_library(server_http opserve_api opserve_http_codec OpenSSL::SSL)
