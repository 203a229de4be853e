shardwell_module(store
  SOURCES tensor/blocks.cpp tensor/dense_shard.cpp exact_math.cpp tensor/gpu_shard.cpp initial_values.cpp table/key_index.cpp table/keys.cpp
    optimizers.cpp page_buffer.cpp table/row_merger.cpp spec.cpp table/table_retention.cpp table/table_shard.cpp
  USES device
  LIBRARIES shardwell_xxhash)
