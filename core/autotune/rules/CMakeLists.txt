opserve_library(rules opserve_autotune_cache opserve_kernel nlohmann_json::nlohmann_json)
opserve_compile_quickly(opserve_rules)

set(shipped_path ${PROJECT_SOURCE_DIR}/deploy/rules.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped_path})
file(READ ${shipped_path} shipped_rules)
configure_file(shipped_rules.cc.in shipped_rules.cc @ONLY)
target_sources(opserve_rules PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shipped_rules.cc)
