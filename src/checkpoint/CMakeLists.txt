shardwell_module(checkpoint
  SOURCES lease.cpp file_system.cpp folder.cpp format.cpp part_reader.cpp part_writer.cpp record_file.cpp snapshot.cpp
  USES wire
  LIBRARIES nlohmann_json::nlohmann_json shardwell_xxhash)
