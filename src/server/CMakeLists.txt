shardwell_room(server
  SOURCES coordinator.cpp gatherer.cpp meeting.cpp registry.cpp sequencer.cpp server.cpp
    sweeper.cpp updater.cpp
  USES wire)
