shardwell_module(train
  SOURCES predict/batch_predictor.cpp model/cpu/cpu_backend.cpp report/curves.cpp early_stopping.cpp elastic_trainer.cpp checkpoint_scorer.cpp report/event_file.cpp
    model/gpu/gpu_network.cpp model/gpu/gpu_backend.cpp training_session.cpp
    model/cpu/matrix.cpp model/cpu/mlp.cpp model/model.cpp model/model_file.cpp model/cpu/network.cpp model/loss_function.cpp warm_start.cpp plan.cpp
    predict/predict.cpp report/console.cpp report/report.cpp report/report_writer.cpp run_state.cpp model/safetensors.cpp model/staleness.cpp report/metric_accumulator.cpp
    report/step_time_report.cpp trainer.cpp model/cpu/zero_skipping.cpp
  USES data device
  LIBRARIES shardwell_eigen nlohmann_json::nlohmann_json shardwell_dnnl shardwell_xxhash
    shardwell_highway)
# Highway has this file include itself.
set_source_files_properties(model/cpu/zero_skipping.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
