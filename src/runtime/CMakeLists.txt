shardwell_module(runtime
  USES protocol transport cluster
  LIBRARIES Threads::Threads)
target_compile_definitions(shardwell_runtime PRIVATE SHARDWELL_VERSION="${PROJECT_VERSION}")
