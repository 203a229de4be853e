shardwell_room(kernels
  SOURCES cpu/denormals.cpp cpu/kernels.cpp cpu/rows.cpp
  LIBRARIES shardwell_highway)
