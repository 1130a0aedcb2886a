if(TARGET opserve_cuda)
  add_subdirectory(cuda)
endif()

set(OPSERVE_HEADERS test)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(opserve_tests ${sources})
opserve_configure_target(opserve_tests)
# The code under test is optimised; the tests only need to compile quickly.
target_compile_options(opserve_tests PRIVATE -O0)
target_link_libraries(opserve_tests PRIVATE opserve_server opserve_client GTest::gmock_main)
add_dependencies(opserve_tests opserve_test_device opserve-server)
gtest_discover_tests(opserve_tests DISCOVERY_MODE PRE_TEST)
