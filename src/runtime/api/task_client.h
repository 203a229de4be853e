#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "wire/queue_messages.h"

#include "runtime/engine/rank_runtime.h"
#include "shardwell/tasks.h"

// The implementation of `Tasks`.

namespace shardwell::runtime {

/// Makes a call on a record queue, and waits. Every outcome but done and closed is thrown.
/// `if_stuck` ends the message for a deadlock.
wire::QueueAnswer call_queue(RankRuntime& node, wire::QueueCall call,
                             std::string_view if_stuck = {});

struct TaskOutcome {
  bool is_done = false;
  std::string result;
  std::optional<Error> error;
  bool was_thrown = false;
};

/// One worker's side of `Tasks`, built on record queues: one for each pin, and one for results. A
/// worker holds its task until it has pushed the result, so none is lost or delivered twice.
class TaskClient {
 public:
  TaskClient(std::shared_ptr<RankRuntime> node, std::string_view name);

  void define(std::string_view name, Tasks::Function function);
  [[nodiscard]] std::shared_ptr<void>& resource(std::string_view name) {
    return resources_[std::string(name)];
  }
  void serve(const std::vector<std::string>& tags);

  [[nodiscard]] std::shared_ptr<TaskOutcome> schedule(std::string_view function,
                                                      std::string_view argument, const Pin& pin);
  void await(const TaskOutcome& outcome);
  void await_all();
  /// Takes the results that are there.
  void poll();
  /// Throws the first error that has not been thrown.
  void throw_unseen();
  void close();

  [[nodiscard]] bool must_close() const { return has_scheduled_ && !is_closed_; }

 private:
  const Queue& queue_for(const Pin& pin);
  [[nodiscard]] bool is_alone() const;
  /// Runs a task. False if there will be no more.
  bool serve_one(const std::vector<std::string>& pinned);
  [[nodiscard]] std::string run(const Record& task, std::uint64_t holders);
  void collect();

  std::shared_ptr<RankRuntime> node_;
  Worker worker_;
  std::string name_;
  Queue results_;
  std::map<std::string, Queue> queues_;
  std::map<std::string, Tasks::Function, std::less<>> functions_;
  std::map<std::string, std::shared_ptr<void>> resources_;

  std::int64_t next_id_;  // Starts at random, so that an earlier scheduler's results are not ours.
  std::map<std::int64_t, std::shared_ptr<TaskOutcome>> pending_;
  std::vector<std::shared_ptr<TaskOutcome>> failed_;
  bool has_scheduled_ = false;
  bool is_closed_ = false;
};

}  // namespace shardwell::runtime
