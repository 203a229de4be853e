#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/format.h"
#include "store/table/keys.h"

// Reads the file that one ps wrote for a checkpoint.

namespace shardwell::checkpoint {

/// A block of table rows with their state, or of the push counts of ids that wait for admission.
struct TableEntries {
  std::span<const store::Key> keys;  ///< Ascending.
  std::span<const std::uint32_t> ages;
  std::span<const std::byte> values;  ///< Equally many bytes for each key.
};

/// Reads and verifies one part of a checkpoint, a block at a time. Every call throws
/// `CorruptCheckpoint` rather than return bad data. A result is valid until the next call.
class CheckpointPartReader {
 public:
  CheckpointPartReader(FileSystem& files, Path path, const wire::PartChecksum& seal);

  [[nodiscard]] std::span<const BlockInfo> blocks() const { return blocks_; }

  /// Reads all.
  void verify();
  /// Throws unless each block fits its variable.
  void check_against(const Manifest& manifest) const;

  [[nodiscard]] std::span<const float> elements(const BlockInfo& block);
  [[nodiscard]] TableEntries entries(const BlockInfo& block);

 private:
  std::span<const std::byte> read(const BlockInfo& block);

  Path path_;
  std::unique_ptr<FileSystem::ReadableFile> file_;
  std::vector<BlockInfo> blocks_;
  wire::Bytes buffer_;
};

}  // namespace shardwell::checkpoint
