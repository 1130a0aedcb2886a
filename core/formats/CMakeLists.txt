add_subdirectory(opdesc)
add_subdirectory(paddle)
