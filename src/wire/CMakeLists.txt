shardwell_room(wire
  SOURCES frame.cpp packed.cpp roster.cpp
  USES store)
