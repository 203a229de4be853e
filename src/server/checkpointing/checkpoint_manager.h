#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/async_disk.h"
#include "checkpoint/format.h"
#include "wire/port.h"

namespace shardwell::server {

/// Commits the files that the ps ranks write as one checkpoint, and prunes old ones. It runs on ps
/// 0.
class CheckpointManager {
 public:
  /// Receives the error of a save, or an empty string.
  using Done = std::function<void(const std::string& fault)>;

  /// `damaged` checkpoints are set aside once there is a new one.
  CheckpointManager(const wire::JobContext& context, checkpoint::AsyncDisk& disk,
                    std::vector<checkpoint::Path> damaged)
      : context_(context), disk_(disk), damaged_(std::move(damaged)) {}

  /// Has every ps save these variables after the steps that are ordered so far, and completes
  /// `manifest` with their replies. `is_awaited` promises that no step comes before `done` is
  /// called. Losing the folder's lease ends the job.
  void save(checkpoint::Manifest manifest, std::vector<wire::VariableId> variables, bool is_awaited,
            Done done);

  void receive(wire::PsIndex ps, wire::ShardsSaved saved);

  [[nodiscard]] bool is_saving() const { return !saves_.empty(); }
  /// A ps whose disk the oldest save waits for.
  [[nodiscard]] std::optional<wire::PsIndex> awaited() const;
  /// The error of the last finished save, or empty.
  [[nodiscard]] const std::string& last_fault() const { return last_fault_; }

 private:
  struct PendingSave {
    std::string draft;
    checkpoint::Manifest manifest;
    Done done;
    std::set<wire::PsIndex> awaited;
    std::string fault{};
    bool is_fatal = false;  // Whether a fault ends the job.
  };

  void conclude(PendingSave& save, checkpoint::FileSystem& files);

  wire::JobContext context_;
  checkpoint::AsyncDisk& disk_;
  std::vector<checkpoint::Path> damaged_;
  std::deque<PendingSave> saves_;  // They end in order.
  std::uint64_t started_ = 0;
  std::string last_fault_;
};

}  // namespace shardwell::server
