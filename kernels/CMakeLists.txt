shardwell_module(kernels
  SOURCES cpu/denormals.cpp cpu/kernels.cpp cpu/rows.cpp cpu/widen.cpp
  LIBRARIES shardwell_highway)
# Highway has each file include itself.
set_target_properties(shardwell_kernels PROPERTIES UNITY_BUILD OFF)
