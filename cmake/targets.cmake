function(opserve_configure_target target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
endfunction()

# For code that runs once per load or plan, where compile time matters more than its speed.
function(opserve_compile_quickly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# opserve_library(NAME DEPS...) builds every .cc file of the current folder, but main.cc,
# as opserve_NAME. DEPS are all that it may call.
function(opserve_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(opserve_${name} STATIC ${sources})
  opserve_configure_target(opserve_${name})
  target_link_libraries(opserve_${name} PUBLIC ${ARGN})
endfunction()
