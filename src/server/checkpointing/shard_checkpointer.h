#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/async_disk.h"
#include "checkpoint/layer_chain.h"
#include "checkpoint/snapshot.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// One ps's side of checkpoints: writes, verifies and loads its files when ps 0 asks.
///
/// A save takes a snapshot of the tensors and of the rows that have changed, and writes it in the
/// background. If the snapshot does not fit in memory, they are written in place and updates wait.
/// Between saves it merges the layers of rows.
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

  /// A save on its way through the disk's thread.
  struct PendingSave {
    checkpoint::Path draft;
    std::vector<store::ShardImage> images{};  // In the manifest's order.
    std::vector<std::string> names{};
    wire::ShardsSaved reply{};
    bool has_tables = false;
    std::exception_ptr failure{};
  };

  [[nodiscard]] std::shared_ptr<PendingSave> take_images(const wire::SaveShards& save);
  // These two run on the disk's thread.
  void write(PendingSave& save, checkpoint::FileSystem& files);
  void read_back(PendingSave& save, checkpoint::FileSystem& files);
  void merge_layers();
  [[nodiscard]] std::uint64_t next_snapshot_bytes() const;
  [[nodiscard]] checkpoint::AsyncDisk& disk() const;
  void tell_coordinator(wire::ControlMessage control) const;

  wire::JobContext context_;
  ServedVariables& variables_;
  const store::MemoryBudget& budget_;
  checkpoint::AsyncDisk* disk_;
  checkpoint::Snapshot snapshot_;
  std::optional<checkpoint::LayerChain> chain_;  // Once it is made, only background work uses it.
  bool is_merging_ = false;
  bool needs_all_rows_ = false;
  State state_ = State::idle;
  wire::Duration since_save_{};
  wire::Duration since_look_{};
};

}  // namespace shardwell::server
