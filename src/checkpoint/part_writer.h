#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/format.h"
#include "store/shard_image.h"

// Writes a file of blocks for a checkpoint. That needs a few MiB of memory, whatever its size.

namespace shardwell::checkpoint {

class PartWriter {
 public:
  PartWriter(FileSystem& files, const Path& path) : file_(files.create(path)) {}

  void write(std::uint32_t variable, const store::DenseImage& shard);
  void write(std::uint32_t variable, const store::TableImage& table);

  /// Appends a block with this content, and fills in its place and checksum.
  void append(BlockInfo block, std::span<const std::byte> content);

  [[nodiscard]] std::uint64_t bytes() const { return offset_; }
  /// Has the storage take what there is so far, so that `finish` has little to wait for.
  void sync() { file_->sync(); }
  [[nodiscard]] wire::PartChecksum finish();

 private:
  void write_index(std::uint32_t variable, std::uint32_t array, const store::TableImage& table,
                   const store::IndexImage& index);

  std::unique_ptr<FileSystem::WritableFile> file_;
  std::uint64_t offset_ = 0;
  std::vector<BlockInfo> blocks_;
};

/// Gathers the entries of one array of a table, by ascending key, into blocks.
class EntryWriter {
 public:
  /// The file outlives it.
  EntryWriter(PartWriter& file, std::uint32_t variable, std::uint32_t array)
      : file_(file), variable_(variable), array_(array) {}

  /// Every value has the same size.
  void add(store::Key key, std::uint32_t age, std::span<const std::byte> value);
  /// Writes the last block.
  void flush();

 private:
  PartWriter& file_;
  std::uint32_t variable_;
  std::uint32_t array_;
  std::vector<store::Key> keys_;
  std::vector<std::uint32_t> ages_;
  wire::Bytes values_;
  wire::Bytes block_;
};

}  // namespace shardwell::checkpoint
