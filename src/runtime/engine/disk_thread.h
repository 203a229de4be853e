#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "checkpoint/async_disk.h"
#include "checkpoint/lease.h"
#include "transport/shared_memory/doorbell.h"

namespace shardwell::runtime {

/// The real `AsyncDisk`: POSIX files, and a thread that does the I/O.
class DiskThread final : public checkpoint::AsyncDisk {
 public:
  /// ps 0 passes the folder's lease, which this then renews.
  DiskThread(checkpoint::Path folder, std::uint64_t token,
             std::unique_ptr<checkpoint::Lease> lease);
  DiskThread(const DiskThread&) = delete;
  DiskThread& operator=(const DiskThread&) = delete;
  ~DiskThread() override { close(); }

  [[nodiscard]] const checkpoint::Path& folder() const override { return folder_; }
  [[nodiscard]] std::uint64_t token() const override { return token_; }
  void check_lease() const override { lease_->check(); }
  void start(Work work, Done done) override;
  void remove_at_end(checkpoint::Path folder) override { scratch_ = std::move(folder); }

  /// Sets the doorbell to ring when work finishes. Call it before `start`.
  void report_to(transport::Doorbell& bell) { bell_ = &bell; }
  /// Calls `done` for the oldest work, if that has ended.
  bool poll();
  /// Cancels the work, waits for it, and releases the lease.
  void close();

 private:
  struct Task {
    Work work;
    Done done;
    std::exception_ptr failure{};
  };

  void run(const std::stop_token& stop);

  checkpoint::Path folder_;
  checkpoint::Path scratch_;
  std::uint64_t token_;
  std::unique_ptr<checkpoint::Lease> lease_;
  checkpoint::PosixFileSystem files_;
  transport::Doorbell* bell_ = nullptr;

  std::mutex mutex_;
  std::condition_variable_any started_;
  std::deque<Task> tasks_;
  // How many of the first tasks have ended. It changes under the mutex.
  std::atomic<std::size_t> ended_ = 0;
  std::jthread renewer_;
  std::jthread thread_;
};

}  // namespace shardwell::runtime
