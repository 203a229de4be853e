shardwell_module(export
  USES train
  LIBRARIES nlohmann_json::nlohmann_json shardwell_arrow)
