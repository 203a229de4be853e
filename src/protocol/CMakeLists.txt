shardwell_module(protocol
  SOURCES failure_detector.cpp rank_state_machine.cpp
  USES client server)
