shardwell_module(cluster
  SOURCES address.cpp choices.cpp environment.cpp gpus.cpp cluster_spec.cpp memory.cpp roles.cpp
    secret.cpp slurm.cpp
  LIBRARIES nlohmann_json::nlohmann_json)
