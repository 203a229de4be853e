#include "runtime/engine/disk_thread.h"

#include <utility>

#include "runtime/engine/periodic.h"

namespace shardwell::runtime {

DiskThread::DiskThread(checkpoint::Path folder, std::uint64_t token,
                       std::unique_ptr<checkpoint::Lease> lease)
    : folder_(std::move(folder)),
      token_(token),
      lease_(std::move(lease)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {
  if (lease_) renewer_ = every(checkpoint::Lease::kRenewal, [this] { lease_->renew(); });
}

void DiskThread::start(Work work, Done done) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back({std::move(work), std::move(done)});
  started_.notify_one();
}

bool DiskThread::poll() {
  if (ended_ == 0) return false;
  std::unique_lock lock(mutex_);
  const Task task = std::move(tasks_.front());
  tasks_.pop_front();
  --ended_;
  lock.unlock();
  task.done(task.failure);
  return true;
}

void DiskThread::close() {
  files_.cancel();
  thread_ = {};
  std::error_code ignored;  // The next run removes what is left.
  if (!scratch_.empty()) remove_all(std::exchange(scratch_, {}), ignored);
  renewer_ = {};
  lease_.reset();
}

void DiskThread::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (started_.wait(lock, stop, [this] { return ended_ < tasks_.size(); }) &&
         !stop.stop_requested()) {
    Task& task = tasks_[ended_];
    lock.unlock();
    try {
      task.work(files_);
    } catch (...) {
      task.failure = std::current_exception();
    }
    lock.lock();
    ++ended_;
    bell_->ring();
  }
}

}  // namespace shardwell::runtime
