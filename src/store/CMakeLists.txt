shardwell_room(store
  SOURCES blocks.cpp dense_shard.cpp exact_math.cpp gpu_shard.cpp initial_values.cpp key_index.cpp keys.cpp
    optimizers.cpp pages.cpp row_merger.cpp spec.cpp table_retention.cpp table_shard.cpp
  USES device
  LIBRARIES shardwell_xxhash)
