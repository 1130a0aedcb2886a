add_subdirectory(cache)

opserve_library(autotune opserve_autotune_cache opserve_kernel)
opserve_compile_quickly(opserve_autotune)

add_subdirectory(rules)
add_subdirectory(sharing)
add_subdirectory(bench)
