shardwell_room(cluster
  SOURCES choices.cpp environment.cpp gpus.cpp memory.cpp roles.cpp)
