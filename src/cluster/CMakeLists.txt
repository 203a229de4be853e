shardwell_room(cluster
  SOURCES address.cpp choices.cpp environment.cpp gpus.cpp membership.cpp memory.cpp roles.cpp
    secret.cpp slurm.cpp
  LIBRARIES nlohmann_json::nlohmann_json)
