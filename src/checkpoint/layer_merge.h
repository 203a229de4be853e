#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/layered_table.h"
#include "checkpoint/part_writer.h"

namespace shardwell::checkpoint {

/// Rewrites consecutive layers as one, and reads that back. It works a slice at a time, so that
/// saves need not wait for all of it.
class LayerMerge {
 public:
  /// The inputs are oldest first. They and the output, `name`, are in `folder`.
  LayerMerge(FileSystem& files, Path folder, std::span<const wire::LayerInfo> inputs,
             std::string name);

  [[nodiscard]] std::span<const OpenLayer> inputs() const { return inputs_; }
  /// It has its seal once `advance` has returned false.
  [[nodiscard]] const wire::LayerInfo& output() const { return output_; }

  /// Writes or verifies about so many bytes, and returns whether there is more to do. Throws
  /// `CorruptCheckpoint` if an input is damaged, and a storage error if the output is.
  [[nodiscard]] bool advance(FileSystem& files, std::uint64_t bytes);

 private:
  /// One array of one table, on its way.
  struct Stream {
    LayeredTable::Cursor cursor;
    EntryWriter entries;
    EntryWriter erasures;
  };

  [[nodiscard]] bool write(std::uint64_t bytes);
  [[nodiscard]] bool verify(FileSystem& files, std::uint64_t bytes);

  Path folder_;
  std::vector<OpenLayer> inputs_;
  wire::LayerInfo output_;
  PartWriter writer_;
  std::uint32_t streams_done_ = 0;
  std::unique_ptr<Stream> stream_;
  std::optional<PartReader> written_;
  std::size_t blocks_verified_ = 0;
};

}  // namespace shardwell::checkpoint
