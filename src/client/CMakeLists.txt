shardwell_module(client
  SOURCES client.cpp gpu/client_gpu.cpp operations/commit.cpp operations/coordination.cpp operations/declare.cpp gpu/gpu_client_state.cpp
    gpu/gpu_operations.cpp gpu/staged_gpu_tensor.cpp staging/id_deduplicator.cpp operations/optimizer_state.cpp operations/pull.cpp operations/pull_rows.cpp
    staging/staged_tensor.cpp staging/staged_rows.cpp
  USES wire)
