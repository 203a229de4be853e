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

/// Starts a job from its newest sound checkpoint or, without any, from `init_from`. Lives on ps 0.
/// It changes no file.
class Restorer {
 public:
  struct Outcome {
    checkpoint::Manifest manifest;  ///< Empty for a fresh start.
    bool is_inherited = false;
    std::vector<checkpoint::Path> damaged{};  ///< The job's own that were passed over.
  };
  using Done = std::function<void(Outcome)>;

  /// Begins. Calls `done` when every ps has its shards.
  Restorer(const wire::Context& context, checkpoint::Disk& disk, Registry& registry, Done done);

  void receive(wire::PsIndex ps, const wire::Verified& verified);
  void receive(wire::PsIndex ps, wire::Loaded loaded);

  /// Until it is done: a ps whose disk it waits for.
  [[nodiscard]] wire::PsIndex awaited() const { return awaited_.empty() ? 0 : *awaited_.begin(); }

 private:
  void find(checkpoint::Files& files);
  void try_next();
  void pass_over(const std::string& damage);
  /// How other ps ranks name the checkpoint at hand, since they may reach its folder another way.
  [[nodiscard]] std::string name() const;

  wire::Context context_;
  checkpoint::Disk& disk_;
  Registry& registry_;
  Done done_;
  std::deque<checkpoint::Path> candidates_;  // The first is at hand.
  Outcome outcome_;
  std::set<wire::PsIndex> awaited_;
  std::string damage_;
};

}  // namespace shardwell::server
