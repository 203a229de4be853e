foreach(module IN ITEMS cluster device store wire checkpoint server client protocol transport runtime c)
  add_subdirectory(${module})
endforeach()

add_library(shardwell SHARED)
add_library(shardwell::shardwell ALIAS shardwell)
shardwell_link_modules(shardwell runtime c)
target_link_options(shardwell PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_compile_features(shardwell PUBLIC cxx_std_20)
target_include_directories(shardwell PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(shardwell PROPERTIES
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map
  # A minor release may append fields to the structs of the C++ API.
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH_USE_LINK_PATH ON)

if(SHARDWELL_BUILD_CLI)
  foreach(module IN ITEMS data train export serving cli)
    add_subdirectory(${module})
  endforeach()
endif()
