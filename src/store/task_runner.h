#pragma once

#include <cstddef>
#include <functional>

namespace shardwell::store {

/// Runs independent tasks. This base class runs them serially; `runtime::ThreadPool` in parallel.
class TaskRunner {
 public:
  using Task = std::function<void(std::size_t index)>;

  TaskRunner() = default;
  TaskRunner(const TaskRunner&) = delete;
  TaskRunner& operator=(const TaskRunner&) = delete;
  virtual ~TaskRunner() = default;

  [[nodiscard]] virtual bool is_parallel() const { return false; }

  /// Calls `task` for each index below `count`. Returns, or throws what one threw, when none is
  /// running.
  virtual void run(std::size_t count, const Task& task) {
    for (std::size_t index = 0; index < count; ++index) task(index);
  }
};

}  // namespace shardwell::store
