shardwell_module(wire
  SOURCES frame.cpp compression.cpp records.cpp roster.cpp
  USES store)
