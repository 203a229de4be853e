#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/async_disk.h"
#include "checkpoint/snapshot.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// One ps's side of checkpoints: writes, verifies and loads its files when ps 0 asks.
///
/// A save takes a snapshot of the shards, and writes it in the background. If the snapshot does not
/// fit in memory, the shards are written in place and updates wait.
class ShardCheckpointer {
 public:
  /// `disk` is null in a job without checkpoints. All arguments outlive the background work.
  ShardCheckpointer(const wire::JobContext& context, ServedVariables& variables,
                    const store::MemoryBudget& budget, checkpoint::AsyncDisk* disk)
      : context_(context), variables_(variables), budget_(budget), disk_(disk) {}

  /// Whether `save` must wait.
  [[nodiscard]] bool is_busy() const { return state_ != State::idle; }
  /// Whether the shards are being read or written in place, so that no update may start.
  [[nodiscard]] bool holds_shards() const { return state_ == State::holding; }

  /// REQUIRES: no update is under way.
  void save(const wire::SaveShards& save);
  void verify(const wire::VerifyCheckpoint& verify);
  /// REQUIRES: the job's variables have just been created from the manifest.
  void load(const wire::LoadCheckpoint& load);

  /// Prefaults the snapshot's memory when a save is near, and frees it when tables need the room.
  void tick(wire::Duration elapsed);

 private:
  enum class State : std::uint8_t { idle, working, holding };

  [[nodiscard]] std::vector<store::ShardImage> images_of(std::span<const wire::VariableId> ids);
  [[nodiscard]] checkpoint::AsyncDisk& disk() const;
  void tell_coordinator(wire::ControlMessage control) const;

  wire::JobContext context_;
  ServedVariables& variables_;
  const store::MemoryBudget& budget_;
  checkpoint::AsyncDisk* disk_;
  checkpoint::Snapshot snapshot_;
  State state_ = State::idle;
  wire::Duration since_save_{};
  wire::Duration since_look_{};
};

}  // namespace shardwell::server
