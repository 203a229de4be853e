shardwell_room(train
  SOURCES answerer.cpp cpu_passes.cpp curves.cpp early_stopping.cpp elastic_trainer.cpp evaluator.cpp event_file.cpp
    gpu_network.cpp gpu_passes.cpp learner.cpp
    matrix.cpp mlp.cpp model.cpp model_file.cpp network.cpp objective.cpp origin.cpp plan.cpp
    predict.cpp progress.cpp report.cpp report_writer.cpp run_state.cpp safetensors.cpp staleness.cpp tally.cpp
    time_spent.cpp trainer.cpp zero_skipping.cpp
  USES data device
  LIBRARIES shardwell_eigen nlohmann_json::nlohmann_json shardwell_dnnl shardwell_xxhash
    shardwell_highway)
# Highway has this file include itself.
set_source_files_properties(zero_skipping.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
