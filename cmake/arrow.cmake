# Defines shardwell_arrow, from the system's or conda's Arrow, or else from the makers' wheel. The
# scripts put that into build/arrow, and pip has it in the environment in which it builds.
add_library(shardwell_arrow INTERFACE)
if(NOT SKBUILD)
  find_package(Parquet CONFIG QUIET)
endif()
if(Parquet_FOUND AND Parquet_VERSION VERSION_GREATER_EQUAL 25)
  target_link_libraries(shardwell_arrow INTERFACE Parquet::parquet_shared Arrow::arrow_shared)
  return()
endif()

find_path(ARROW_WHEEL include/parquet/arrow/reader.h NO_CACHE
  HINTS ${PROJECT_SOURCE_DIR}/build/arrow PATH_SUFFIXES pyarrow)
if(NOT ARROW_WHEEL)
  message(FATAL_ERROR "The command needs Apache Arrow 25 or later, with Parquet. scripts/build gets it")
endif()
file(GLOB SHARDWELL_ARROW_LIBRARIES ${ARROW_WHEEL}/libarrow.so.* ${ARROW_WHEEL}/libparquet.so.*)
file(GLOB_RECURSE SHARDWELL_ARROW_NOTICES ${ARROW_WHEEL}-*.dist-info/*.txt)
list(FILTER SHARDWELL_ARROW_NOTICES INCLUDE REGEX "LICENSE|NOTICE")
target_include_directories(shardwell_arrow SYSTEM INTERFACE ${ARROW_WHEEL}/include)
target_link_libraries(shardwell_arrow INTERFACE ${SHARDWELL_ARROW_LIBRARIES})
