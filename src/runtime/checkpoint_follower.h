#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <thread>

#include "checkpoint/file_system.h"
#include "runtime/engine/rank_runtime.h"

namespace shardwell::runtime {

/// An evaluator rank. It reads each new checkpoint from the job's folder and loads it into a
/// private job, so the training job gets no messages from it.
class CheckpointFollower {
 public:
  /// For an evaluator under a launcher.
  explicit CheckpointFollower(BootstrapState bootstrapped);
  /// On standing servers.
  explicit CheckpointFollower(std::shared_ptr<RankRuntime> elastic_worker);
  CheckpointFollower(const CheckpointFollower&) = delete;
  CheckpointFollower& operator=(const CheckpointFollower&) = delete;
  ~CheckpointFollower();

  /// Waits for the oldest checkpoint that it has not returned yet. Returns null once the job has
  /// ended.
  [[nodiscard]] std::shared_ptr<RankRuntime> next();

  /// Waits until the job has ended, and disconnects.
  void finish();

  [[nodiscard]] const std::string& describe() const { return description_; }

 private:
  [[nodiscard]] bool has_job_ended();
  void check_folder(std::chrono::nanoseconds elapsed);
  [[nodiscard]] std::shared_ptr<RankRuntime> load(const checkpoint::Path& path);

  std::optional<BootstrapState> bootstrapped_;
  std::shared_ptr<RankRuntime> elastic_worker_;
  std::string description_;
  wire::Duration timeout_;
  checkpoint::Path folder_;
  checkpoint::PosixFileSystem files_;
  std::set<checkpoint::Path> seen_;
  wire::Duration unclaimed_for_{};
  std::shared_ptr<RankRuntime> copy_;

  std::atomic<bool> is_busy_ = true;
  std::atomic<bool> has_ended_ = false;
  std::jthread rounds_;  // Tells the finished ranks that this one is still scoring.
};

}  // namespace shardwell::runtime
