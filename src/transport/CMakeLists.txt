shardwell_room(transport
  SOURCES arena.cpp cores.cpp doorbell.cpp endpoint.cpp lone_world.cpp mailbox_channel.cpp
    mpi_channel.cpp mpi_world.cpp remote_window.cpp shared_window.cpp
  USES wire
  LIBRARIES shardwell_mpi)
