shardwell_module(store
  USES device
  LIBRARIES shardwell_xxhash)
