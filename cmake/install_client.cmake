# Installs the C++ client for find_package(opserve). scripts/package packs the programs.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Adds `target`, and every target of ours that it links, to client_targets.
function(opserve_collect_client_targets target)
  list(APPEND client_targets ${target})
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  string(REGEX MATCHALL "opserve_[a-z_]+" links "${links}")
  foreach(link ${links})
    if(NOT link IN_LIST client_targets)
      opserve_collect_client_targets(${link})
    endif()
  endforeach()
  set(client_targets ${client_targets} PARENT_SCOPE)
endfunction()
opserve_collect_client_targets(opserve_client)

foreach(target ${client_targets})
  string(REGEX REPLACE "^opserve_" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  foreach(property INTERFACE_INCLUDE_DIRECTORIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)
    get_property(folders TARGET ${target} PROPERTY ${property})
    list(TRANSFORM folders REPLACE "(.+)" "$<BUILD_INTERFACE:\\1>")
    set_property(TARGET ${target} PROPERTY ${property} ${folders})
  endforeach()
endforeach()
target_compile_features(opserve_client INTERFACE cxx_std_20)
add_library(opserve::client ALIAS opserve_client)

# Headers keep the names that they have in the checkout, below a folder of our own.
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/opserve)
install(TARGETS ${client_targets} EXPORT opserve INCLUDES DESTINATION ${headers})
install(DIRECTORY client/cpp DESTINATION ${headers}/client FILES_MATCHING PATTERN *.h)
install(DIRECTORY proto/opserve/v1 ${PROJECT_BINARY_DIR}/proto/opserve/v1
        DESTINATION ${headers}/opserve FILES_MATCHING PATTERN *.pb.h PATTERN *.proto)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/opserve)
install(EXPORT opserve NAMESPACE opserve:: FILE opserve-targets.cmake DESTINATION ${package})
configure_file(cmake/opserve-config.cmake.in package/opserve-config.cmake @ONLY)
# Client functions are only ever added.
write_basic_package_version_file(package/opserve-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
