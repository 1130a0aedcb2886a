find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
if(NOT OPSERVE_CLIENT_ONLY)
  find_package(OpenSSL REQUIRED)
  find_package(CLI11 CONFIG REQUIRED)
  find_package(dnnl 3 CONFIG REQUIRED)
  find_package(hwy CONFIG REQUIRED)
  find_package(nlohmann_json CONFIG REQUIRED)
  find_package(ONNX CONFIG REQUIRED)
  find_package(prometheus-cpp CONFIG REQUIRED)
  find_package(spdlog CONFIG REQUIRED)
  find_package(TBB CONFIG REQUIRED COMPONENTS tbb)
  # Earlier versions can corrupt a WAL database that two processes write.
  find_package(SQLite3 3.51.3 REQUIRED)
  find_package(ZLIB REQUIRED)
  # Beast and JSON, as headers alone. See server/http/environment.yml.
  find_path(OPSERVE_BOOST_INCLUDE_DIR boost/json/src.hpp REQUIRED)
  include(${CMAKE_CURRENT_LIST_DIR}/opserve-xxhash.cmake)
  find_library(ZIP_LIBRARY zip REQUIRED)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Paths relative to the checkout let a second checkout reuse the first one's objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} base_dir=${PROJECT_SOURCE_DIR} hash_dir=false
      pch_external_checksum=true
      sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime)
endif()

find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
