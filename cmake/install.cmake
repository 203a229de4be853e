# Where Arrow comes from its wheel, the command takes its own copy along.
function(shardwell_install_command place arrow_place)
  install(TARGETS shardwell_command DESTINATION ${place})
  if(SHARDWELL_ARROW_LIBRARIES)
    file(RELATIVE_PATH arrow_from_command /${place} /${arrow_place})
    set_target_properties(shardwell_command PROPERTIES INSTALL_RPATH $ORIGIN/${arrow_from_command})
    install(FILES ${SHARDWELL_ARROW_LIBRARIES} ${SHARDWELL_ARROW_NOTICES} DESTINATION ${arrow_place})
  endif()
endfunction()

if(SKBUILD) # The Python package has the library and the command beside its own code.
  set_target_properties(shardwell PROPERTIES NO_SONAME ON) # A wheel cannot hold links.
  install(TARGETS shardwell DESTINATION shardwell)
  shardwell_install_command(shardwell shardwell/arrow)
  return()
endif()

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shardwell)

install(TARGETS shardwell EXPORT shardwell)
install(DIRECTORY include/shardwell TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT shardwell NAMESPACE shardwell:: FILE shardwell-config.cmake
  DESTINATION ${package_folder})
write_basic_package_version_file(shardwell-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/shardwell-config-version.cmake DESTINATION ${package_folder})

# Its paths start from the file's own, so they hold under any prefix.
file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/shardwell.pc.in shardwell.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/shardwell.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(SHARDWELL_BUILD_CLI)
  shardwell_install_command(${CMAKE_INSTALL_BINDIR} lib/shardwell)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The shardwell developers")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "A C and C++ library with its headers, and the shardwell command, a trainer built on it.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS mpi-default-bin)
  file(WRITE ${PROJECT_BINARY_DIR}/triggers "activate-noawait ldconfig\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/triggers)
  include(CPack)
endif()
