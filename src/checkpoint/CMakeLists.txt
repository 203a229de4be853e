shardwell_module(checkpoint
  USES wire
  LIBRARIES nlohmann_json::nlohmann_json shardwell_xxhash)
