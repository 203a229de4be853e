shardwell_room(wire
  SOURCES frame.cpp roster.cpp
  USES store)
