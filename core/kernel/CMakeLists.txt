opserve_library(kernel opserve_graph absl::cleanup absl::fixed_array absl::no_destructor hwy::hwy
                TBB::tbb ${CMAKE_DL_LIBS})
# For an arena's leave policy.
set_source_files_properties(thread_pool.cc PROPERTIES COMPILE_DEFINITIONS TBB_PREVIEW_PARALLEL_PHASE=1)

# A module shares these folders' classes with the server, so any change to them makes it another's.
file(GLOB interface CONFIGURE_DEPENDS ../base/*.h ../tensor/*.h ../graph/*.h *.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${interface})
set(digest "")
foreach(header ${interface})
  file(SHA256 ${header} own)
  string(SHA256 digest "${digest}${own}")
endforeach()
string(SUBSTRING ${digest} 0 12 digest)
set_source_files_properties(module.cc PROPERTIES COMPILE_DEFINITIONS OPSERVE_INTERFACE_DIGEST="${digest}")

if(OPSERVE_SANITIZER STREQUAL thread)
  # oneTBB's headers rely on locks in its library, which ThreadSanitizer cannot see.
  set_source_files_properties(thread_pool.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread
                                                        SKIP_PRECOMPILE_HEADERS ON)
endif()
