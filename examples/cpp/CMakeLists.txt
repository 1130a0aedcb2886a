cmake_minimum_required(VERSION 3.28)
project(scale LANGUAGES C CXX)

find_package(opserve 0.1 REQUIRED)
add_executable(scale scale.cc)
target_link_libraries(scale PRIVATE opserve::client)
