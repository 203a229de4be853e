shardwell_room(store
  SOURCES blocks.cpp dense_shard.cpp exact_math.cpp initial_values.cpp optimizers.cpp pages.cpp
    spec.cpp
  USES kernels
  LIBRARIES shardwell_xxhash)
