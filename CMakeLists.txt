cmake_minimum_required(VERSION 3.28)
project(opserve VERSION 0.1.0 LANGUAGES C CXX)

include(CMakeDependentOption)
option(OPSERVE_CLIENT_ONLY "Build only the C++ client, which needs only gRPC" OFF)
cmake_dependent_option(
  OPSERVE_BUILD_TESTS "Build the tests, the test device and the benchmark's echo server" ON
  "NOT OPSERVE_CLIENT_ONLY" OFF)
set(OPSERVE_SANITIZER "" CACHE STRING "address or thread; see the presets asan and tsan")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Backend modules link the core libraries.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/dependencies.cmake)
if(OPSERVE_SANITIZER)
  include(cmake/sanitizers/options.cmake)
endif()
include(cmake/targets.cmake)

add_subdirectory(proto)
if(NOT OPSERVE_CLIENT_ONLY)
  add_subdirectory(core)
  add_subdirectory(server)
endif()
add_subdirectory(client)
include(cmake/install.cmake)

if(OPSERVE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
