# Installs the C++ client and the libraries of modules, for find_package(opserve). scripts/package
# packs the programs.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Adds `target`, and every target of ours that it links, to collected.
function(opserve_collect_targets target)
  list(APPEND collected ${target})
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  string(REGEX MATCHALL "opserve_[a-z_]+" links "${links}")
  foreach(link ${links})
    if(NOT link IN_LIST collected)
      opserve_collect_targets(${link})
    endif()
  endforeach()
  set(collected ${collected} PARENT_SCOPE)
endfunction()

# Installs `target` and what it links as the export set `name`. Headers keep the names that they have
# in the checkout, below a folder of our own.
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/opserve)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/opserve)
function(opserve_export export root)
  opserve_collect_targets(${root})
  foreach(target ${collected})
    string(REGEX REPLACE "^opserve_" "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    foreach(property INTERFACE_INCLUDE_DIRECTORIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)
      get_property(folders TARGET ${target} PROPERTY ${property})
      list(TRANSFORM folders REPLACE "(.+)" "$<BUILD_INTERFACE:\\1>")
      set_property(TARGET ${target} PROPERTY ${property} ${folders})
    endforeach()
  endforeach()
  target_compile_features(${root} INTERFACE cxx_std_20)
  install(TARGETS ${collected} EXPORT ${export} INCLUDES DESTINATION ${headers})
  install(EXPORT ${export} NAMESPACE opserve:: FILE ${export}-targets.cmake DESTINATION ${package})
endfunction()

opserve_export(opserve opserve_client)
add_library(opserve::client ALIAS opserve_client)
install(DIRECTORY client/cpp DESTINATION ${headers}/client FILES_MATCHING PATTERN *.h)
install(DIRECTORY proto/opserve/v1 ${PROJECT_BINARY_DIR}/proto/opserve/v1
        DESTINATION ${headers}/opserve FILES_MATCHING PATTERN *.pb.h PATTERN *.proto)

if(NOT OPSERVE_CLIENT_ONLY)
  add_library(opserve_module INTERFACE)
  target_link_libraries(opserve_module INTERFACE opserve_reference)
  opserve_export(opserve-module opserve_module)
  install(DIRECTORY core/base core/tensor core/graph core/ops core/kernel
          DESTINATION ${headers}/core FILES_MATCHING PATTERN *.h)
  install(FILES cmake/opserve-xxhash.cmake DESTINATION ${package})
  install(FILES core/backends/reference/provider.h DESTINATION ${headers}/core/backends/reference)
endif()

configure_file(cmake/opserve-config.cmake.in package/opserve-config.cmake @ONLY)
# Client functions are only ever added.
write_basic_package_version_file(package/opserve-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
