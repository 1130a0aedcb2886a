opserve_library(kernel opserve_graph absl::cleanup absl::fixed_array absl::no_destructor hwy::hwy
                TBB::tbb ${CMAKE_DL_LIBS})
# For an arena's leave policy.
set_source_files_properties(thread_pool.cc PROPERTIES COMPILE_DEFINITIONS TBB_PREVIEW_PARALLEL_PHASE=1)

if(OPSERVE_SANITIZER STREQUAL thread)
  # oneTBB's headers rely on locks in its library, which ThreadSanitizer cannot see.
  set_source_files_properties(thread_pool.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread
                                                        SKIP_PRECOMPILE_HEADERS ON)
endif()
