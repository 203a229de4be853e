if(SHARDWELL_HAS_NCCL)
  set(nccl nccl/nccl.cpp LIBRARIES shardwell_cuda_headers)
else()
  set(nccl nccl/no_nccl.cpp)
endif()

shardwell_module(transport
  SOURCES window_allocator.cpp socket/connection.cpp mpi/cores.cpp shared_memory/doorbell.cpp endpoint.cpp single_process_group.cpp
    shared_memory/shared_memory_channel.cpp mpi/mpi_channel.cpp mpi/mpi_process_group.cpp socket/socket_session.cpp mpi/remote_window.cpp startup_probe.cpp
    nccl/round_runner.cpp mpi/shared_window.cpp socket/socket_channel.cpp socket/event_loop.cpp socket/tls.cpp ${nccl}
  USES wire
  LIBRARIES shardwell_asio shardwell_mpi)
