#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/async_disk.h"
#include "checkpoint/format.h"
#include "server/coordinator/variable_registry.h"
#include "wire/port.h"

namespace shardwell::server {

/// Restores a job from its newest valid checkpoint or, if it has none, from `init_from`. It runs on
/// ps 0, and changes no file.
class CheckpointRestorer {
 public:
  struct Outcome {
    checkpoint::Manifest manifest;  ///< Empty for a fresh start.
    bool is_inherited = false;
    std::vector<checkpoint::Path> damaged{};  ///< The job's own damaged checkpoints.
  };
  using Done = std::function<void(Outcome)>;

  /// Starts the restore, and calls `done` when every ps has loaded its shards.
  CheckpointRestorer(const wire::JobContext& context, checkpoint::AsyncDisk& disk,
                     VariableRegistry& registry, Done done);

  void receive(wire::PsIndex ps, const wire::CheckpointVerified& verified);
  void receive(wire::PsIndex ps, wire::CheckpointLoaded loaded);

  /// A ps whose disk the restore is waiting for.
  [[nodiscard]] wire::PsIndex awaited() const { return awaited_.empty() ? 0 : *awaited_.begin(); }

 private:
  void find(checkpoint::FileSystem& files);
  void try_next();
  void pass_over(const std::string& damage);
  /// The current candidate's name for other ps ranks, which may mount the folder elsewhere.
  [[nodiscard]] std::string name() const;

  wire::JobContext context_;
  checkpoint::AsyncDisk& disk_;
  VariableRegistry& registry_;
  Done done_;
  std::deque<checkpoint::Path> candidates_;  // The first is being tried.
  Outcome outcome_;
  std::set<wire::PsIndex> awaited_;
  std::string damage_;
};

}  // namespace shardwell::server
