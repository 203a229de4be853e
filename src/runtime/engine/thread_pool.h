#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <span>
#include <thread>

#include "store/task_runner.h"
#include "transport/shared_memory/doorbell.h"

namespace shardwell::runtime {

/// A dedicated ps's thread pool, for the cores of workers that are waiting for its update.
///
/// A waiting worker yields rather than sleeps, so the kernel sees no idle core, and would often run
/// a helper on its waker's. Each helper is therefore pinned to a core. The caller runs tasks too,
/// and never waits for a helper to wake.
class ThreadPool final : public store::TaskRunner {
 public:
  /// Uses as many cores at once as are listed.
  explicit ThreadPool(std::span<const int> cores);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() override;

  [[nodiscard]] bool is_parallel() const override { return !helpers_.empty(); }
  void run(std::size_t count, const Task& task) override;

 private:
  struct Helper {
    transport::Doorbell bell;
    int core = 0;
    std::thread thread;
  };

  /// Runs tasks until none is unclaimed. False if none was.
  bool work(int core);
  void help(Helper& helper);

  int first_core_ = 0;
  std::deque<Helper> helpers_;
  const Task* task_ = nullptr;  // Holds still while a claimed task is unfinished.
  std::atomic<std::size_t> unclaimed_ = 0;
  std::atomic<std::size_t> next_low_ = 0;
  std::atomic<std::size_t> last_high_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> stops_ = false;
};

}  // namespace shardwell::runtime
