#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwell/export.h"
#include "shardwell/worker.h"

namespace shardwell {

namespace runtime {
class TaskClient;
struct TaskOutcome;
}  // namespace runtime

/// Who may run a task. By default, any worker that serves. Set one field at most.
struct Pin {
  std::optional<int> worker{};       ///< The one with this `Worker::index`.
  std::optional<std::string> tag{};  ///< Any that gave `Tasks::serve` this tag.
};

/// What a scheduled task will give. Copies refer to the same task.
class SHARDWELL_API Future {
 public:
  /// Waits for the result, which lasts as long as this. If the task threw, this throws an `Error`
  /// with its message and its worker; the category is `program` unless it threw an `Error`.
  const std::string& get() const;  // NOLINT(*-use-nodiscard)

  /// Whether `get` would not wait. The only worker of a job first runs its tasks.
  [[nodiscard]] bool done() const;

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL Future(std::shared_ptr<runtime::TaskClient> book,
                            std::shared_ptr<runtime::TaskOutcome> outcome);

  std::shared_ptr<runtime::TaskClient> book_;
  std::shared_ptr<runtime::TaskOutcome> outcome_;
};

/// Has workers run named functions. Every worker makes one, and defines the functions. Then one of
/// them, mostly the chief, schedules tasks and closes it, while the others `serve`. The only worker
/// of a job runs its own tasks when it waits for them.
///
/// A task whose worker dies or leaves runs again on another, three times at most, and gives one
/// result. Steps that it had committed stay. Tasks are in no checkpoint.
class SHARDWELL_API Tasks {
 public:
  /// Arguments and results are any bytes, up to nearly `kMaxRecordBytes`.
  using Function = std::function<std::string(std::string_view argument)>;

  /// Those of different names share nothing. A name that has been closed stays so.
  explicit Tasks(Worker& worker, std::string_view name = "tasks");
  Tasks(const Tasks&) = delete;
  Tasks& operator=(const Tasks&) = delete;
  Tasks(Tasks&&) = delete;
  Tasks& operator=(Tasks&&) = delete;
  /// If it has scheduled tasks, it waits for them unless an exception is on its way, and closes.
  ~Tasks();

  void define(std::string_view name, Function function);

  /// Calls `make` when a task on this worker first asks for the name, and from then on gives what
  /// that returned. Ask for a name with one type only.
  template <class Make>
  auto& resource(std::string_view name, Make make) {
    using Resource = std::invoke_result_t<Make>;
    std::shared_ptr<void>& kept = resource_slot(name);
    if (!kept) kept = std::shared_ptr<Resource>(new Resource(make()));  // It need not be movable.
    return *static_cast<Resource*>(kept.get());
  }

  /// Runs tasks until `close` is called, or `Worker::should_stop`. This worker sits steps out
  /// between them.
  void serve(const std::vector<std::string>& tags = {});

  /// Returns at once. This worker then sits out until its next commit.
  Future schedule(std::string_view function, std::string_view argument = {}, const Pin& pin = {});

  /// Waits for every task, and throws the first error that no `Future::get` has thrown. A wait for
  /// tasks that no worker takes throws as a `Queue` does.
  void join();

  /// Drops the tasks that have not begun, and lets `serve` return on every worker.
  void close();

 private:
  std::shared_ptr<void>& resource_slot(std::string_view name);

  std::shared_ptr<runtime::TaskClient> book_;
  int exceptions_;
};

}  // namespace shardwell
