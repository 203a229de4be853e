find_package(Threads REQUIRED)
find_package(MPI 3.0 REQUIRED COMPONENTS C)
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# We call MPI's C API from C++, and do not want the C++ bindings that MPI-3 removed.
add_library(shardwell_mpi INTERFACE)
target_link_libraries(shardwell_mpi INTERFACE MPI::MPI_C)
target_compile_definitions(shardwell_mpi INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

find_package(OpenSSL 1.1.1 REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
add_library(shardwell_asio INTERFACE)
target_include_directories(shardwell_asio SYSTEM INTERFACE ${ASIO_INCLUDE_DIR})
target_link_libraries(shardwell_asio INTERFACE OpenSSL::SSL Threads::Threads)

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
add_library(shardwell_xxhash INTERFACE)
target_include_directories(shardwell_xxhash SYSTEM INTERFACE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(shardwell_xxhash INTERFACE XXH_INLINE_ALL)

# AVX-512, AVX2 and a baseline. SVE's vectors have no operators, which the rules are written in.
add_library(shardwell_highway INTERFACE)
target_link_libraries(shardwell_highway INTERFACE hwy::hwy)
target_compile_definitions(shardwell_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_AVX3_DL|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(SHARDWELL_BUILD_CLI)
  find_package(Eigen3 3.4 REQUIRED NO_MODULE)
  find_package(cxxopts 3 REQUIRED)
  find_package(FastFloat REQUIRED)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  include(${CMAKE_CURRENT_LIST_DIR}/arrow.cmake)

  # Boost 1.74's coroutines, which we do not use, lack an include.
  find_path(BEAST_INCLUDE_DIR boost/beast.hpp REQUIRED)
  add_library(shardwell_beast INTERFACE)
  target_include_directories(shardwell_beast SYSTEM INTERFACE ${BEAST_INCLUDE_DIR})
  target_compile_definitions(shardwell_beast INTERFACE
    BOOST_ASIO_DISABLE_CO_AWAIT BOOST_BEAST_USE_STD_STRING_VIEW)
  target_link_libraries(shardwell_beast INTERFACE OpenSSL::Crypto Threads::Threads)

  # Matrices start on a cache line: AVX-512 products on ones that do not are a fifth slower.
  add_library(shardwell_eigen INTERFACE)
  target_link_libraries(shardwell_eigen INTERFACE Eigen3::Eigen)
  target_compile_definitions(shardwell_eigen INTERFACE EIGEN_MAX_ALIGN_BYTES=64)

  # glibc has iconv, but where GNU libiconv is installed too, as by conda, its header is the one found.
  find_library(ICONV_LIBRARY iconv)
  add_library(shardwell_iconv INTERFACE)
  target_link_libraries(shardwell_iconv INTERFACE $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)

  find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
  find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
  add_library(shardwell_utf8proc INTERFACE)
  target_include_directories(shardwell_utf8proc SYSTEM INTERFACE ${UTF8PROC_INCLUDE_DIR})
  target_link_libraries(shardwell_utf8proc INTERFACE ${UTF8PROC_LIBRARY})

  # Debian's CMake package for oneDNN insists on OpenCL's headers, which we have no use for.
  find_path(DNNL_INCLUDE_DIR dnnl.h REQUIRED)
  find_library(DNNL_LIBRARY dnnl REQUIRED)
  add_library(shardwell_dnnl INTERFACE)
  target_include_directories(shardwell_dnnl SYSTEM INTERFACE ${DNNL_INCLUDE_DIR})
  target_link_libraries(shardwell_dnnl INTERFACE ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)
endif()
