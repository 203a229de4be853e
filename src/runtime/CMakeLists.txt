shardwell_room(runtime
  SOURCES engine.cpp gpu_layout.cpp handle.cpp job.cpp node.cpp rendezvous.cpp step.cpp table.cpp
    tensor.cpp thread_crew.cpp worker.cpp
  USES client server transport cluster
  LIBRARIES Threads::Threads)
set_source_files_properties(job.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDWELL_VERSION="${PROJECT_VERSION}")
