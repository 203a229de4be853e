shardwell_module(data
  USES kernels
  LIBRARIES FastFloat::fast_float Threads::Threads nlohmann_json::nlohmann_json shardwell_arrow
    shardwell_eigen shardwell_iconv shardwell_utf8proc shardwell_xxhash)
