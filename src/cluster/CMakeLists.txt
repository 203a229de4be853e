shardwell_room(cluster
  SOURCES choices.cpp environment.cpp memory.cpp roles.cpp)
