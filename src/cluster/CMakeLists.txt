shardwell_module(cluster LIBRARIES nlohmann_json::nlohmann_json)
