shardwell_room(train
  SOURCES loss.cpp matrix.cpp mlp.cpp model.cpp output_file.cpp progress.cpp report.cpp
    safetensors.cpp staleness.cpp trainer.cpp
  USES data
  LIBRARIES shardwell_eigen nlohmann_json::nlohmann_json shardwell_dnnl shardwell_xxhash)
