add_subdirectory(reference)
add_subdirectory(simd)
add_subdirectory(onednn)
add_subdirectory(cpu)
