#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/format.h"
#include "wire/messages.h"

namespace shardwell::server {

/// Knows of each number in the job's work queues whether it is free, held or done. Lives on ps 0.
class WorkQueues {
 public:
  /// What the worker gets, which may be empty; or nothing if it must wait.
  [[nodiscard]] std::optional<Work> take(wire::WorkerIndex worker, const wire::Take& take);

  /// Whether the worker holds each of these, and names none twice.
  [[nodiscard]] bool holds(wire::WorkerIndex worker,
                           const std::vector<wire::Completion>& completed) const;
  /// The step that completes these has been ordered.
  void complete(wire::WorkerIndex worker, const std::vector<wire::Completion>& completed);
  /// The worker's steps have been applied on every ps.
  void settle(wire::WorkerIndex worker);
  /// The worker is gone, and what it held is free again.
  void release(wire::WorkerIndex worker);

  [[nodiscard]] std::vector<checkpoint::StoredQueue> stored() const;
  void restore(const std::vector<checkpoint::StoredQueue>& queues);

 private:
  using Stretches = std::map<std::uint64_t, std::uint64_t>;  // From begin to end.

  struct Queue {
    std::uint64_t next = 0;
    Stretches returned;
    Stretches out;  // Held, or done by a step that may not have been applied yet.
  };

  struct Holding {
    wire::Completion what;
    bool is_done = false;
  };

  std::map<std::string, Queue> queues_;
  std::map<wire::WorkerIndex, std::vector<Holding>> holdings_;
};

}  // namespace shardwell::server
