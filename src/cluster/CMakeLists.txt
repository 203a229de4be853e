shardwell_room(cluster
  SOURCES choices.cpp environment.cpp roles.cpp)
