shardwell_module(train
  USES data device
  LIBRARIES shardwell_eigen nlohmann_json::nlohmann_json shardwell_dnnl shardwell_xxhash
    shardwell_highway)
# Highway has this file include itself.
set_source_files_properties(model/cpu/zero_skipping.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
