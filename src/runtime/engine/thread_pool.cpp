#include "runtime/engine/thread_pool.h"

#include <sched.h>

#include <chrono>

namespace shardwell::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kListener = transport::Doorbell::Listener::background;
constexpr auto kLinger = 25us;  // Bridges the gap between the chunks of one update.

}  // namespace

ThreadPool::ThreadPool(std::span<const int> cores) {
  if (cores.size() < 2) return;
  first_core_ = cores.front();
  for (const int core : cores) {
    Helper& helper = helpers_.emplace_back();
    helper.core = core;
    helper.thread = std::thread([this, &helper] { help(helper); });
  }
}

ThreadPool::~ThreadPool() {
  stops_ = true;
  for (Helper& helper : helpers_) {
    helper.bell.ring();
    helper.thread.join();
  }
}

void ThreadPool::run(std::size_t count, const Task& task) {
  if (count < 2 || helpers_.empty()) return TaskRunner::run(count, task);
  task_ = &task;
  unfinished_ = count;
  next_low_ = 0;
  last_high_ = count;
  unclaimed_ = count;

  const int own_core = sched_getcpu();
  std::size_t wanted = std::min(count, helpers_.size()) - 1;
  for (auto helper = helpers_.begin(); wanted > 0 && helper != helpers_.end(); ++helper) {
    if (helper->core == own_core) continue;
    helper->bell.ring();
    --wanted;
  }
  work(own_core);
  for (const auto start = Clock::now(); unfinished_ > 0;) {
    if (Clock::now() - start > 10 * kLinger)
      std::this_thread::yield();  // A helper has lost its core.
  }
  if (has_failed_.exchange(false)) std::rethrow_exception(failure_);
}

// Cores take tasks from opposite ends, so each finds much the same memory in its cache every step.
bool ThreadPool::work(int core) {
  const bool ascends = core == first_core_;
  bool worked = false;
  for (std::size_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    try {
      (*task_)(ascends ? next_low_++ : --last_high_);
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
    --left;
    --unfinished_;
    worked = true;
  }
  return worked;
}

void ThreadPool::help(Helper& helper) {
  cpu_set_t core{};
  CPU_SET(static_cast<std::size_t>(helper.core), &core);
  sched_setaffinity(0, sizeof core, &core);  // If it fails, the helper is only less well placed.
  while (!stops_) {
    for (auto until = Clock::now() + kLinger; Clock::now() < until;) {
      if (work(helper.core)) until = Clock::now() + kLinger;
    }
    const std::uint32_t token = helper.bell.listen(kListener);
    if (unclaimed_ == 0 && !stops_) helper.bell.sleep(kListener, token, 1h);
    helper.bell.stop_listening(kListener);
  }
}

}  // namespace shardwell::runtime
