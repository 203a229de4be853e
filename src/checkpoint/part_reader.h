#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "checkpoint/format.h"
#include "store/table/keys.h"

// Reads a file of blocks that one ps wrote for a checkpoint: its part, or one of its layers.

namespace shardwell::checkpoint {

/// A block of a table.
struct TableEntries {
  std::span<const store::Key> keys;  ///< Ascending.
  std::span<const std::uint32_t> ages;
  std::span<const std::byte> values;  ///< Equally many bytes for each key.
};

/// Reads a block at a time. Every call throws `CorruptCheckpoint` rather than return bad data.
/// Threads may share it, each with a buffer of its own, in which a result then lies.
class PartReader {
 public:
  /// Where an entry of a table is stored.
  struct Place {
    const BlockInfo* block = nullptr;
    std::size_t index = 0;
  };

  PartReader(FileSystem& files, Path path, const wire::PartChecksum& seal);

  [[nodiscard]] std::span<const BlockInfo> blocks() const { return blocks_; }
  /// Ascending.
  [[nodiscard]] std::span<const BlockInfo> blocks_of(std::uint32_t variable,
                                                     std::uint32_t array) const;

  /// Reads all.
  void verify() const;
  /// Throws unless each block fits its variable, which is a place in `specs`.
  void check_against(std::span<const store::VariableSpec* const> specs) const;

  std::span<const std::byte> read(const BlockInfo& block, wire::Bytes& buffer) const;
  [[nodiscard]] std::span<const float> elements(const BlockInfo& block, wire::Bytes& buffer) const;
  [[nodiscard]] TableEntries entries(const BlockInfo& block, wire::Bytes& buffer) const;

  /// The first search in a block verifies it, and keeps its keys in memory.
  [[nodiscard]] std::optional<Place> find(std::uint32_t variable, std::uint32_t array,
                                          store::Key key) const;
  /// Does now what the first search in each of the variable's blocks would.
  void prepare_to_find(std::uint32_t variable) const;
  [[nodiscard]] std::uint32_t age_at(Place place) const;
  /// Reads the first floats of a row.
  void read_row_at(Place place, std::span<float> into) const;

 private:
  struct KnownKeys {
    std::mutex mutex;
    std::vector<store::Key> keys;
  };

  [[nodiscard]] std::span<const store::Key> keys_of(const BlockInfo& block) const;

  Path path_;
  std::unique_ptr<FileSystem::ReadableFile> file_;
  std::vector<BlockInfo> blocks_;         // By variable, array and first.
  mutable std::vector<KnownKeys> known_;  // By block.
};

}  // namespace shardwell::checkpoint
