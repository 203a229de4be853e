shardwell_room(runtime
  SOURCES arrival.cpp disk_thread.cpp engine.cpp gpu_layout.cpp handle.cpp job.cpp node.cpp
    out_folder.cpp pulse.cpp rendezvous.cpp run.cpp settings.cpp signals.cpp step.cpp table.cpp tensor.cpp
    thread_crew.cpp watchdog.cpp worker.cpp
    standing/guest.cpp standing/guest_list.cpp standing/host.cpp standing/hosted_job.cpp
    standing/job_book.cpp standing/job_run.cpp standing/servers.cpp
  USES protocol transport cluster
  LIBRARIES Threads::Threads)
set_source_files_properties(job.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDWELL_VERSION="${PROJECT_VERSION}")
