shardwell_module(c SOURCES boundary.cpp coordination.cpp job.cpp options.cpp variables.cpp)
