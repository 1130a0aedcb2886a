include(GoogleTest)

add_subdirectory(support/device)
add_subdirectory(support/planted)
add_subdirectory(fuzz)
add_subdirectory(unit)

# A test builds this against an installation. Here it gets the project's warnings and clang-tidy.
add_library(opserve_example_module OBJECT ${PROJECT_SOURCE_DIR}/examples/module/moving_average.cc)
opserve_configure_target(opserve_example_module)
target_link_libraries(opserve_example_module PRIVATE opserve_reference)
