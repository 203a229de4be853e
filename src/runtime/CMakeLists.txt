shardwell_module(runtime
  SOURCES bootstrap/absent_ranks.cpp engine/disk_thread.cpp engine/progress_engine.cpp checkpoint_follower.cpp bootstrap/gpu_layout.cpp api/handle.cpp engine/interrupt_check.cpp api/job.cpp
    engine/rank_runtime.cpp bootstrap/out_folder.cpp api/job_participant.cpp engine/heartbeat_thread.cpp api/queue.cpp bootstrap/rendezvous.cpp api/run.cpp bootstrap/settings.cpp
    engine/signals.cpp api/step.cpp api/table.cpp api/task_client.cpp api/tasks.cpp api/tensor.cpp engine/thread_pool.cpp trace/timeline.cpp
    trace/trace_writer.cpp engine/watchdog.cpp api/worker.cpp
    standing/worker_session.cpp standing/worker_membership.cpp standing/standing_server.cpp standing/hosted_job.cpp
    standing/job_registry.cpp standing/job_run.cpp standing/control_connection.cpp
  USES protocol transport cluster
  LIBRARIES Threads::Threads)
target_compile_definitions(shardwell_runtime PRIVATE SHARDWELL_VERSION="${PROJECT_VERSION}")
