#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <thread>

#include "checkpoint/files.h"
#include "runtime/node.h"

namespace shardwell::runtime {

/// An evaluator rank. It reads each new checkpoint from the job's folder and loads it into a
/// private job, so the training job gets no messages from it.
class Evaluator {
 public:
  /// For an evaluator under a launcher.
  explicit Evaluator(Assembly assembly);
  /// On standing servers.
  explicit Evaluator(std::shared_ptr<Node> guest);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  Evaluator(Evaluator&&) = delete;
  Evaluator& operator=(Evaluator&&) = delete;
  ~Evaluator();

  /// Waits for the oldest checkpoint that it has not returned yet. Returns null once the job has
  /// ended.
  [[nodiscard]] std::shared_ptr<Node> next();

  /// Waits until the job has ended, and disconnects.
  void finish();

  [[nodiscard]] const std::string& describe() const { return description_; }

 private:
  [[nodiscard]] bool has_job_ended();
  void check_folder(std::chrono::nanoseconds elapsed);
  [[nodiscard]] std::shared_ptr<Node> load(const checkpoint::Path& path);

  std::optional<Assembly> assembly_;
  std::shared_ptr<Node> guest_;
  std::string description_;
  wire::Duration timeout_;
  checkpoint::Path folder_;
  checkpoint::PosixFiles files_;
  std::set<checkpoint::Path> seen_;
  wire::Duration unclaimed_for_{};
  std::shared_ptr<Node> copy_;

  std::atomic<bool> is_busy_ = true;
  std::atomic<bool> has_ended_ = false;
  std::jthread rounds_;  // Tells the finished ranks that this one is still scoring.
};

}  // namespace shardwell::runtime
