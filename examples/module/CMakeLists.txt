cmake_minimum_required(VERSION 3.28)
project(moving_average LANGUAGES C CXX)

find_package(opserve 0.1 REQUIRED COMPONENTS module)
add_library(moving_average MODULE moving_average.cc)
target_link_libraries(moving_average PRIVATE opserve::module)
