shardwell_room(server
  SOURCES coordinator.cpp gatherer.cpp meeting.cpp reader.cpp registry.cpp row_sweeper.cpp
    sequencer.cpp server.cpp sweeper.cpp updater.cpp
  USES wire)
