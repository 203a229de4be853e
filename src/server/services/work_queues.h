#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/format.h"
#include "wire/messages.h"

namespace shardwell::server {

/// Tracks whether each number in the job's work queues is free, held or done. It runs on ps 0.
class WorkQueues {
 public:
  /// Returns the work to hand out, which may be empty, or nothing if the worker must wait.
  [[nodiscard]] std::optional<Work> take(wire::WorkerIndex worker, const wire::TakeWork& take);

  /// Whether the worker holds each of these, and names none twice.
  [[nodiscard]] bool holds(wire::WorkerIndex worker,
                           const std::vector<wire::CompletedWork>& completed) const;
  /// Marks work as done by a step that has been ordered.
  void complete(wire::WorkerIndex worker, const std::vector<wire::CompletedWork>& completed);
  /// Forgets the worker's done work. REQUIRES: every ps has applied its steps.
  void settle(wire::WorkerIndex worker);
  /// Frees the work that a departed worker held.
  void release(wire::WorkerIndex worker);

  [[nodiscard]] std::vector<checkpoint::StoredWorkQueue> stored() const;
  void restore(const std::vector<checkpoint::StoredWorkQueue>& queues);

 private:
  using Intervals = std::map<std::uint64_t, std::uint64_t>;  // From begin to end.

  struct Queue {
    std::uint64_t next = 0;
    Intervals returned;
    Intervals out;  // Held, or done by a step that may not have been applied yet.
  };

  struct HeldWork {
    wire::CompletedWork what;
    bool is_done = false;
  };

  std::map<std::string, Queue> queues_;
  std::map<wire::WorkerIndex, std::vector<HeldWork>> holdings_;
};

}  // namespace shardwell::server
