if(SHARDWELL_HAS_NCCL)
  set(nccl nccl.cpp LIBRARIES shardwell_cuda_headers)
else()
  set(nccl no_nccl.cpp)
endif()

shardwell_room(transport
  SOURCES arena.cpp connection.cpp cores.cpp doorbell.cpp endpoint.cpp lone_world.cpp
    mailbox_channel.cpp mpi_channel.cpp mpi_world.cpp pump.cpp remote_window.cpp roll_call.cpp
    round_runner.cpp shared_window.cpp socket_channel.cpp switchboard.cpp tls.cpp ${nccl}
  USES wire
  LIBRARIES shardwell_asio shardwell_mpi)
