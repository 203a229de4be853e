shardwell_room(train
  SOURCES answerer.cpp cpu_passes.cpp elastic_trainer.cpp gpu_network.cpp gpu_passes.cpp learner.cpp
    matrix.cpp mlp.cpp model.cpp model_file.cpp network.cpp objective.cpp origin.cpp plan.cpp
    predict.cpp progress.cpp report.cpp run_state.cpp safetensors.cpp staleness.cpp tally.cpp
    trainer.cpp
  USES data device
  LIBRARIES shardwell_eigen nlohmann_json::nlohmann_json shardwell_dnnl shardwell_xxhash)
