shardwell_room(client
  SOURCES client.cpp commit.cpp coordination.cpp declare.cpp pull.cpp staged.cpp
  USES wire)
