#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/layer_merge.h"

namespace shardwell::checkpoint {

/// The layers that hold one ps's tables as of its last save.
///
/// They lie in a folder of the chain's own, and each checkpoint gets hard links to them. So every
/// checkpoint is whole by itself, and neither pruning nor merging can take a file from one. The
/// folder need not survive a crash: each run starts a new chain, with a complete layer.
class LayerChain {
 public:
  struct Table {
    std::string name;
    store::TableImage image;
  };

  /// `folder` is the job's folder of checkpoints, and `token` that of the run.
  LayerChain(const Path& folder, std::uint64_t token, std::size_t ps);

  [[nodiscard]] const Path& folder() const { return folder_; }

  /// Writes a layer. The first, and the first after any call has thrown, has all tables complete.
  void add(FileSystem& files, std::span<const Table> tables);
  /// Reads the last layer back, and links the whole chain into a checkpoint's draft.
  [[nodiscard]] std::vector<wire::LayerInfo> link_into(FileSystem& files, const Path& draft);

  /// Does a slice of merging, if any is due, and returns whether to call it again. If it throws,
  /// that merge is dropped, and so is a chain that it has found damaged.
  [[nodiscard]] bool merge(FileSystem& files, std::uint64_t slice_bytes);

 private:
  [[nodiscard]] std::string next_name();
  void drop_hidden_layers();
  [[nodiscard]] std::span<const wire::LayerInfo> layers_to_merge() const;
  void clear();
  void remove_unused_files(FileSystem& files) const;

  Path folder_;
  std::string name_stem_;
  std::uint64_t files_made_ = 0;
  std::vector<wire::LayerInfo> layers_;  // Oldest first.
  std::optional<LayerMerge> merge_;
};

}  // namespace shardwell::checkpoint
