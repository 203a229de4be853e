#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/format.h"
#include "store/keys.h"

// Reads the file that one ps wrote for a checkpoint.

namespace shardwell::checkpoint {

/// A block of table rows with their state, or of the push counts of ids that wait for admission.
struct Entries {
  std::span<const store::Key> keys;  ///< Ascending.
  std::span<const std::uint32_t> ages;
  std::span<const std::byte> values;  ///< Equally many bytes for each key.
};

/// Reads and verifies one part of a checkpoint, a block at a time. Every call throws
/// `CorruptCheckpoint` rather than return bad data. A result is valid until the next call.
class PartReader {
 public:
  PartReader(Files& files, Path path, const wire::PartSeal& seal);

  [[nodiscard]] std::span<const Block> blocks() const { return blocks_; }

  /// Reads all.
  void verify();
  /// Throws unless each block fits its variable.
  void check_against(const Manifest& manifest) const;

  [[nodiscard]] std::span<const float> elements(const Block& block);
  [[nodiscard]] Entries entries(const Block& block);

 private:
  std::span<const std::byte> read(const Block& block);

  Path path_;
  std::unique_ptr<Files::Input> file_;
  std::vector<Block> blocks_;
  wire::Bytes buffer_;
};

}  // namespace shardwell::checkpoint
