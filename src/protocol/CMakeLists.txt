shardwell_room(protocol
  SOURCES liveness.cpp member.cpp
  USES client server)
