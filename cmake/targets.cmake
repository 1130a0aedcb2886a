# `omp simd` and -fPIC are on everywhere, since a precompiled header serves only the flags that it
# was made with.
function(opserve_compile_options target)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -fopenmp-simd -fPIC
                               -Wno-error=invalid-pch>)
  # Otherwise a program gets -fPIE.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()

# opserve_precompile(NAME HEADERS... [OPTIONS...]) precompiles other projects' headers, which take
# half of a typical file's compile time.
function(opserve_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;OPTIONS")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
  add_library(opserve_${name}_headers OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  opserve_compile_options(opserve_${name}_headers)
  target_compile_options(opserve_${name}_headers PRIVATE ${arg_OPTIONS})
  list(TRANSFORM arg_HEADERS REPLACE "(.+)" "<\\1>")
  target_precompile_headers(opserve_${name}_headers PRIVATE ${arg_HEADERS})
  # The result differs from build to build, so ccache is given this to go by.
  file(CONFIGURE CONTENT "${arg_HEADERS} $ENV{CONDA_PREFIX}" OUTPUT
       ${PROJECT_BINARY_DIR}/CMakeFiles/opserve_${name}_headers.dir/cmake_pch.hxx.gch.sum)
endfunction()

set(common_headers
    algorithm array atomic chrono cmath condition_variable filesystem functional map memory mutex
    numeric optional ranges span string thread variant vector
    absl/container/flat_hash_map.h absl/container/flat_hash_set.h absl/container/inlined_vector.h
    absl/functional/function_ref.h absl/status/status_macros.h absl/status/statusor.h
    absl/strings/str_cat.h absl/strings/str_format.h absl/strings/str_join.h
    absl/strings/str_split.h)
opserve_precompile(core HEADERS ${common_headers})
opserve_precompile(quick HEADERS ${common_headers} OPTIONS $<$<CONFIG:Release>:-O1>)
set(proto_headers ${common_headers} google/protobuf/map_field.h google/protobuf/message.h)
opserve_precompile(proto HEADERS ${proto_headers} OPTIONS $<$<CONFIG:Release>:-O1>)
target_link_libraries(opserve_proto_headers PRIVATE protobuf::libprotobuf)
opserve_precompile(rpc HEADERS ${proto_headers} grpcpp/grpcpp.h OPTIONS $<$<CONFIG:Release>:-O1>)
target_link_libraries(opserve_rpc_headers PRIVATE gRPC::grpc++ protobuf::libprotobuf)
if(OPSERVE_BUILD_TESTS)
  opserve_precompile(test HEADERS ${common_headers} gmock/gmock.h gtest/gtest.h OPTIONS -O0)
  find_package(GTest CONFIG REQUIRED)
  target_link_libraries(opserve_test_headers PRIVATE GTest::gmock_main)
endif()

# The target uses the precompiled headers that OPSERVE_HEADERS names in its folder.
set(OPSERVE_HEADERS core)
function(opserve_configure_target target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  opserve_compile_options(${target})
  target_precompile_headers(${target} REUSE_FROM opserve_${OPSERVE_HEADERS}_headers)
  if(OPSERVE_HEADERS MATCHES "^(proto|rpc)$")
    opserve_compile_quickly(${target})
  endif()
endfunction()

# For code that runs once per load or plan, where compile time matters more than its speed.
function(opserve_compile_quickly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  get_target_property(headers ${target} PRECOMPILE_HEADERS_REUSE_FROM)
  if(headers STREQUAL opserve_core_headers)
    set_target_properties(${target} PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM opserve_quick_headers)
  endif()
endfunction()

# opserve_library(NAME DEPS...) builds every .cc file of the current folder, but main.cc,
# as opserve_NAME. DEPS are all that it may call.
function(opserve_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(opserve_${name} STATIC ${sources})
  opserve_configure_target(opserve_${name})
  target_link_libraries(opserve_${name} PUBLIC ${ARGN})
endfunction()
