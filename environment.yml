# What the build needs beside a C++20 compiler, MPI and, for GPUs, CUDA. See docs/clusters.md.
name: shardwell
channels: [conda-forge, nodefaults]
dependencies:
  - cmake >=3.25
  - ninja
  - asio
  - cxxopts >=3
  - eigen 3.4.*
  - fast_float
  - fmt >=9
  - libarrow >=25
  - libboost-headers
  - libhwy >=1.0
  - libparquet >=25
  - libutf8proc
  - nlohmann_json >=3.11
  - onednn * omp*
  - openssl
  - xxhash
  # For the tests.
  - benchmark
  - gmock
  - gtest
  - python 3.12.*
