#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "runtime/standing/hosted_job.h"

namespace shardwell::runtime {

/// The jobs of one standing server, by name. Each function that takes a call either passes it to a
/// job or throws the reason why not.
class JobRegistry {
 public:
  JobRegistry(const ServerConfig& server, transport::EventLoop& event_loop)
      : server_(server), event_loop_(event_loop) {}

  void join(PendingCall& caller);
  void present_token(PendingCall& caller);
  void open(PendingCall& caller);

  [[nodiscard]] wire::ServerStatus status();
  /// Its checkpoints are moved aside, not removed.
  void drop(const std::string& name);
  /// Saves and ends every job. While a save fails it is tried again, and `on_delay` is told once.
  /// Throws if a job has ended unsaved.
  void close_all(const Error& reason, const std::function<void(const Error&)>& on_delay = {});

  /// Removes the runs that have ended, and returns the final error of one of them.
  std::optional<Error> reap();
  /// For a server of one job.
  [[nodiscard]] HostedJob* only_job() const {
    return jobs_.empty() ? nullptr : jobs_.begin()->second.hosted.get();
  }

 private:
  struct Entry {
    std::unique_ptr<HostedJob> hosted;
    bool is_fresh = false;  // Whether this run began without a checkpoint.
  };

  void require_ps_0() const;
  [[nodiscard]] std::optional<checkpoint::Path> newest_checkpoint(const std::string& name) const;
  [[nodiscard]] bool is_stored(const std::string& name) const {
    return newest_checkpoint(name).has_value();
  }

  const ServerConfig& server_;
  transport::EventLoop& event_loop_;
  std::map<std::string, Entry> jobs_;
  std::set<std::string> cut_off_;   // Jobs that have trained, and then lost a ps.
  std::set<std::string> unloaded_;  // Jobs whose workers had all left.
};

}  // namespace shardwell::runtime
