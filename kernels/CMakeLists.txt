shardwell_room(kernels SOURCES cpu/kernels.cpp cpu/denormals.cpp LIBRARIES shardwell_highway)
