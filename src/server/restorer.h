#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/disk.h"
#include "checkpoint/format.h"
#include "server/registry.h"
#include "wire/port.h"

namespace shardwell::server {

/// Restores a job from its newest valid checkpoint or, if it has none, from `init_from`. It runs on
/// ps 0, and changes no file.
class Restorer {
 public:
  struct Outcome {
    checkpoint::Manifest manifest;  ///< Empty for a fresh start.
    bool is_inherited = false;
    std::vector<checkpoint::Path> damaged{};  ///< The job's own damaged checkpoints.
  };
  using Done = std::function<void(Outcome)>;

  /// Starts the restore, and calls `done` when every ps has loaded its shards.
  Restorer(const wire::Context& context, checkpoint::Disk& disk, Registry& registry, Done done);

  void receive(wire::PsIndex ps, const wire::Verified& verified);
  void receive(wire::PsIndex ps, wire::Loaded loaded);

  /// A ps whose disk the restore is waiting for.
  [[nodiscard]] wire::PsIndex awaited() const { return awaited_.empty() ? 0 : *awaited_.begin(); }

 private:
  void find(checkpoint::Files& files);
  void try_next();
  void pass_over(const std::string& damage);
  /// The current candidate's name for other ps ranks, which may mount the folder elsewhere.
  [[nodiscard]] std::string name() const;

  wire::Context context_;
  checkpoint::Disk& disk_;
  Registry& registry_;
  Done done_;
  std::deque<checkpoint::Path> candidates_;  // The first is being tried.
  Outcome outcome_;
  std::set<wire::PsIndex> awaited_;
  std::string damage_;
};

}  // namespace shardwell::server
