#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/disk.h"
#include "checkpoint/snapshot.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// One ps's side of checkpoints: writes, verifies and loads parts, as ps 0 directs.
///
/// A save copies the shards and writes the copy in the background. Without the memory for that, it
/// writes them where they lie, and they must hold still meanwhile.
class Keeper {
 public:
  /// `disk` is null in a job without checkpoints. All of these outlive the keeper's work.
  Keeper(const wire::Context& context, Variables& variables, const store::MemoryBudget& budget,
         checkpoint::Disk* disk)
      : context_(context), variables_(variables), budget_(budget), disk_(disk) {}

  /// Whether `save` must wait.
  [[nodiscard]] bool is_busy() const { return state_ != State::idle; }
  /// Whether no shard may change.
  [[nodiscard]] bool holds_shards() const { return state_ == State::holding; }

  /// No update may be under way.
  void save(const wire::Save& save);
  void verify(const wire::Verify& verify);
  /// The job's variables are the manifest's, and have just been created.
  void load(const wire::Load& load);

  /// Readies the snapshot's memory when a save draws near, and gives it up when tables need it.
  void tick(wire::Duration elapsed);

 private:
  enum class State : std::uint8_t { idle, working, holding };

  [[nodiscard]] std::vector<store::Image> images_of(std::span<const wire::VariableId> ids);
  [[nodiscard]] checkpoint::Disk& disk() const;
  void tell_coordinator(wire::Directive directive) const;

  wire::Context context_;
  Variables& variables_;
  const store::MemoryBudget& budget_;
  checkpoint::Disk* disk_;
  checkpoint::Snapshot snapshot_;
  State state_ = State::idle;
  wire::Duration since_save_{};
  wire::Duration since_look_{};
};

}  // namespace shardwell::server
