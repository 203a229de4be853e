shardwell_room(data
  SOURCES idx_file.cpp idx_folder.cpp input.cpp shuffle.cpp
  LIBRARIES ZLIB::ZLIB shardwell_eigen shardwell_xxhash)
