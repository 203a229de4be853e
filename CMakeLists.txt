cmake_minimum_required(VERSION 3.25)
project(shardwell VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A parameter server for MPI clusters")

option(SHARDWELL_BUILD_CLI "Build the shardwell command" ${PROJECT_IS_TOP_LEVEL})
option(SHARDWELL_BUILD_TESTS "Build the tests and the benchmarks" OFF)
option(SHARDWELL_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O3) # A project that names no build type still wants fast kernels.
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT DEFINED CMAKE_UNITY_BUILD) # Each target as one file takes under half the time.
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(PROJECT_IS_TOP_LEVEL AND EXISTS "$ENV{CONDA_PREFIX}/include/cxxopts.hpp") # environment.yml
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
  # Its libraries may need newer runtimes than the compiler's. Programs load the environment's.
  add_link_options(LINKER:--allow-shlib-undefined)
  set(OpenMP_gomp_LIBRARY $ENV{CONDA_PREFIX}/lib/libgomp.so.1 CACHE FILEPATH "")
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/modules.cmake)

add_subdirectory(kernels)
add_subdirectory(src)
if(SHARDWELL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()

include(cmake/install.cmake)
