# xxHash ships no CMake package, and an installed target must name no path of the build's machine.
if(NOT TARGET xxHash::xxhash)
  find_library(XXHASH_LIBRARY xxhash REQUIRED)
  add_library(xxHash::xxhash INTERFACE IMPORTED)
  target_link_libraries(xxHash::xxhash INTERFACE ${XXHASH_LIBRARY})
endif()
