#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/disk.h"
#include "checkpoint/format.h"
#include "wire/port.h"

namespace shardwell::server {

/// Turns the parts that the ps ranks write into checkpoints, and keeps the last few. Lives on ps 0.
class Curator {
 public:
  /// Is told why a save has failed, or nothing.
  using Done = std::function<void(const std::string& fault)>;

  /// `damaged` checkpoints are set aside once there is a new one.
  Curator(const wire::Context& context, checkpoint::Disk& disk,
          std::vector<checkpoint::Path> damaged)
      : context_(context), disk_(disk), damaged_(std::move(damaged)) {}

  /// Has every ps save these variables, after the steps that have been ordered so far. `manifest`
  /// lacks only what they report. The loss of the folder to another job ends this one.
  /// `is_awaited` says that no step will come before `done` is called.
  void save(checkpoint::Manifest manifest, std::vector<wire::VariableId> variables, bool is_awaited,
            Done done);

  void receive(wire::PsIndex ps, wire::Saved saved);

  [[nodiscard]] bool is_saving() const { return !saves_.empty(); }
  /// A ps whose disk the oldest save waits for.
  [[nodiscard]] std::optional<wire::PsIndex> awaited() const;
  /// Why the last save that has ended failed; empty if it did not.
  [[nodiscard]] const std::string& last_fault() const { return last_fault_; }

 private:
  struct Save {
    std::string draft;
    checkpoint::Manifest manifest;
    Done done;
    std::set<wire::PsIndex> awaited;
    std::string fault{};
    bool is_fatal = false;  // Whether a fault ends the job.
  };

  void conclude(Save& save, checkpoint::Files& files);

  wire::Context context_;
  checkpoint::Disk& disk_;
  std::vector<checkpoint::Path> damaged_;
  std::deque<Save> saves_;  // They end in order.
  std::uint64_t started_ = 0;
  std::string last_fault_;
};

}  // namespace shardwell::server
