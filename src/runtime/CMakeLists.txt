shardwell_room(runtime
  SOURCES arrival.cpp disk_thread.cpp engine.cpp evaluator.cpp gpu_layout.cpp handle.cpp interrupt_check.cpp job.cpp
    node.cpp out_folder.cpp part.cpp pulse.cpp queue.cpp rendezvous.cpp run.cpp settings.cpp
    signals.cpp step.cpp table.cpp task_book.cpp tasks.cpp tensor.cpp thread_crew.cpp timeline.cpp
    trace.cpp watchdog.cpp worker.cpp
    standing/guest.cpp standing/guest_list.cpp standing/host.cpp standing/hosted_job.cpp
    standing/job_book.cpp standing/job_run.cpp standing/servers.cpp
  USES protocol transport cluster
  LIBRARIES Threads::Threads)
target_compile_definitions(shardwell_runtime PRIVATE SHARDWELL_VERSION="${PROJECT_VERSION}")
