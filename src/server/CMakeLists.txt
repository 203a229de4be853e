shardwell_room(server
  SOURCES continuity.cpp coordinator.cpp curator.cpp gatherer.cpp gpu_sweeper.cpp keeper.cpp
    loader.cpp meeting.cpp reader.cpp registry.cpp restorer.cpp round_planner.cpp row_sweeper.cpp
    sequencer.cpp server.cpp sweeper.cpp updater.cpp
  USES checkpoint)
