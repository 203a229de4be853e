# Finds the CUDA toolkit and NCCL. Only their headers and nvcc are used: the libraries are loaded
# at run time. Sets SHARDWELL_HAS_CUDA and SHARDWELL_HAS_NCCL.

set(SHARDWELL_CUDA AUTO CACHE STRING "Build the GPU path: ON, OFF, or AUTO if nvcc is found")
set(SHARDWELL_CUDA_ARCHITECTURES "" CACHE STRING
  "GPUs to compile for, such as 75;89. Default: 80;90, and 100 from CUDA 12.8 on")
set(SHARDWELL_HAS_CUDA OFF)
set(SHARDWELL_HAS_NCCL OFF)

macro(shardwell_go_without_cuda why)
  if(SHARDWELL_CUDA STREQUAL "AUTO")
    message(NOTICE "Building without the GPU path: ${why}")
    return()
  endif()
  message(FATAL_ERROR "SHARDWELL_CUDA is on, but ${why}")
endmacro()

if(NOT SHARDWELL_CUDA)
  return()
endif()

# CMake's own module needs the libraries' unversioned names, which NVIDIA's wheels lack.
find_program(SHARDWELL_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NOT SHARDWELL_NVCC)
  shardwell_go_without_cuda("nvcc is not on the PATH")
endif()
execute_process(COMMAND ${SHARDWELL_NVCC} --version OUTPUT_VARIABLE banner)
string(REGEX REPLACE ".*release ([0-9]+\\.[0-9]+).*" "\\1" SHARDWELL_CUDA_VERSION "${banner}")
if(NOT SHARDWELL_CUDA_VERSION VERSION_GREATER_EQUAL 12.1)
  shardwell_go_without_cuda("${SHARDWELL_NVCC} is older than CUDA 12.1")
endif()

file(REAL_PATH ${SHARDWELL_NVCC} toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
file(GLOB targets ${toolkit}/targets/*)
set(places HINTS ${toolkit} ${targets} ${toolkit}/../nccl ENV NCCL_HOME ENV NCCL_ROOT)
string(REGEX MATCH "^[0-9]+" major ${SHARDWELL_CUDA_VERSION})
find_path(SHARDWELL_CUDA_INCLUDE_DIR cuda.h ${places} PATH_SUFFIXES include)
find_path(SHARDWELL_CUBLAS_INCLUDE_DIR cublas_v2.h ${places} PATH_SUFFIXES include)
find_path(SHARDWELL_NCCL_INCLUDE_DIR nccl.h ${places} PATH_SUFFIXES include)
find_library(SHARDWELL_CUBLAS_LIBRARY libcublas.so.${major} ${places} PATH_SUFFIXES lib64 lib)
find_library(SHARDWELL_NCCL_LIBRARY libnccl.so.2 ${places} PATH_SUFFIXES lib64 lib)
if(NOT SHARDWELL_CUDA_INCLUDE_DIR OR NOT SHARDWELL_CUBLAS_INCLUDE_DIR)
  shardwell_go_without_cuda("cuda.h or cublas_v2.h is missing beside ${SHARDWELL_NVCC}")
endif()
set(SHARDWELL_HAS_CUDA ON)

cmake_path(GET SHARDWELL_CUBLAS_LIBRARY PARENT_PATH cublas_folder)
cmake_path(GET SHARDWELL_NCCL_LIBRARY PARENT_PATH nccl_folder)
add_library(shardwell_cuda_headers INTERFACE)
target_include_directories(shardwell_cuda_headers SYSTEM INTERFACE
  ${SHARDWELL_CUDA_INCLUDE_DIR} ${SHARDWELL_CUBLAS_INCLUDE_DIR})
target_compile_definitions(shardwell_cuda_headers INTERFACE
  SHARDWELL_CUBLAS_FOLDER="${cublas_folder}" SHARDWELL_NCCL_FOLDER="${nccl_folder}")
if(SHARDWELL_NCCL_INCLUDE_DIR)
  set(SHARDWELL_HAS_NCCL ON)
  target_include_directories(shardwell_cuda_headers SYSTEM INTERFACE ${SHARDWELL_NCCL_INCLUDE_DIR})
else()
  message(NOTICE "Building without NCCL: nccl.h was not found. Set NCCL_HOME")
endif()

# shardwell_compile_kernels(<source> <fatbin>): machine code for each architecture, and PTX for the
# first, which the driver compiles for any later GPU.
function(shardwell_compile_kernels source fatbin)
  set(architectures ${SHARDWELL_CUDA_ARCHITECTURES})
  if(NOT architectures)
    set(architectures 80 90)
    if(SHARDWELL_CUDA_VERSION VERSION_GREATER_EQUAL 12.8)
      list(APPEND architectures 100)
    endif()
  endif()
  list(GET architectures 0 first)
  set(flags -gencode=arch=compute_${first},code=compute_${first})
  foreach(each IN LISTS architectures)
    list(APPEND flags -gencode=arch=compute_${each},code=sm_${each})
  endforeach()
  list(APPEND flags -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  if(SHARDWELL_WERROR)
    list(APPEND flags --Werror=all-warnings -Xptxas=--warning-as-error)
  endif()
  add_custom_command(OUTPUT ${fatbin}
    # As on the CPU: no fused multiply-add, denormals flushed, exact division and square root.
    COMMAND ${SHARDWELL_NVCC} --fatbin -std=c++20 -O3 -lineinfo --fmad=false --ftz=true
      --prec-div=true --prec-sqrt=true ${flags} -ccbin ${CMAKE_CXX_COMPILER}
      -I${PROJECT_SOURCE_DIR} -MD -MF ${fatbin}.d ${source} -o ${fatbin}
    DEPENDS ${source} DEPFILE ${fatbin}.d
    COMMENT "Compiling the CUDA kernels for ${architectures}" VERBATIM)
endfunction()
