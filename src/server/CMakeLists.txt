shardwell_room(server
  SOURCES coordinator.cpp gatherer.cpp gpu_sweeper.cpp meeting.cpp reader.cpp registry.cpp round_planner.cpp
    row_sweeper.cpp sequencer.cpp server.cpp sweeper.cpp updater.cpp
  USES wire)
