include(GoogleTest)

add_subdirectory(support/device)
add_subdirectory(support/planted)
add_subdirectory(fuzz)
add_subdirectory(unit)
