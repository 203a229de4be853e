#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "checkpoint/layered_table.h"

namespace shardwell::checkpoint {

/// All that one ps has written for a checkpoint, in any format. Its files stay open, and threads
/// may share it. Every call throws `CorruptCheckpoint` rather than return bad data.
class StoredShards {
 public:
  /// Gets a run of elements, and the place of the first in its tensor.
  using ElementVisitor = std::function<void(std::uint64_t first, std::span<const float>)>;

  /// Reads only indexes. Layers that `earlier` has open are shared with it.
  StoredShards(FileSystem& files, const Path& checkpoint, const Manifest& manifest, std::size_t ps,
               const StoredShards* earlier = nullptr);

  /// Reads all.
  void verify() const;

  /// Visits what this ps has of a range of one array of a tensor.
  void read_elements(std::uint32_t variable, std::uint32_t array, store::ElementRange range,
                     const ElementVisitor& visit) const;
  /// The result lasts as long as this does.
  [[nodiscard]] LayeredTable table(std::string_view name) const { return {layers_, name}; }

 private:
  [[nodiscard]] std::shared_ptr<const PartReader> file_of(const wire::LayerInfo& layer) const;

  std::shared_ptr<const PartReader> part_;
  std::vector<OpenLayer> layers_;  // Oldest first.
};

}  // namespace shardwell::checkpoint
