shardwell_module(server
  SOURCES checkpointing/checkpoint_scheduler.cpp coordinator/coordinator.cpp coordinator/coordinator_membership.cpp coordinator/coordinator_queues.cpp
    coordinator/coordinator_waits.cpp checkpointing/checkpoint_manager.cpp update/chunk_fetcher.cpp nccl/nccl_aggregator.cpp checkpointing/shard_checkpointer.cpp checkpointing/shard_loader.cpp services/collective_round.cpp
    update/grad_norm_reducer.cpp optimizer_state.cpp pull_handler.cpp services/record_queues.cpp coordinator/variable_registry.cpp checkpointing/checkpoint_restorer.cpp
    nccl/round_planner.cpp update/sparse_aggregator.cpp coordinator/step_sequencer.cpp server.cpp
    request_validation.cpp update/dense_aggregator.cpp update/shard_updater.cpp services/work_queues.cpp
  USES checkpoint)
