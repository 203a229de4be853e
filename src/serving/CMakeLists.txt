shardwell_module(serving
  USES train cluster
  LIBRARIES nlohmann_json::nlohmann_json shardwell_beast shardwell_eigen)
