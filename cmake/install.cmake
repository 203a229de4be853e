include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shardwell)

install(TARGETS shardwell EXPORT shardwell)
install(DIRECTORY include/shardwell TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT shardwell NAMESPACE shardwell:: FILE shardwell-config.cmake
  DESTINATION ${package_folder})
write_basic_package_version_file(shardwell-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/shardwell-config-version.cmake DESTINATION ${package_folder})

if(SHARDWELL_BUILD_CLI)
  install(TARGETS shardwell_command)
endif()
