#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "checkpoint/file_system.h"
#include "wire/archive.h"
#include "wire/messages.h"

// What a checkpoint holds, as docs/checkpoints.md describes it. A struct is stored as the array of
// its `fields`, so within a version they may only be appended to.

namespace shardwell::checkpoint {

inline constexpr std::uint32_t kFormatVersion = 2;
/// How the name of a layer's file starts.
inline constexpr std::string_view kLayerPrefix = "rows-";

/// Thrown when a checkpoint's files are damaged. An older checkpoint may still be usable.
struct CorruptCheckpoint : std::runtime_error {
  CorruptCheckpoint(const Path& path, const std::string& how)
      : std::runtime_error(path.string() + " " + how) {}
};

struct StoredVariable {
  store::VariableSpec spec;  ///< As it was declared.
  wire::VariableProgress progress;
  std::vector<store::OptimizerConfig>
      first_config{};  ///< That of its first declaration, if that is known.
  static auto fields(auto& m) { return std::tie(m.spec, m.progress, m.first_config); }
};

struct StoredCounter {
  std::string name;
  std::uint64_t value = 0;
  static auto fields(auto& m) { return std::tie(m.name, m.value); }
};

struct StoredWorkQueue {
  std::string name;
  std::uint64_t next = 0;      ///< The lowest number that was never handed out.
  std::vector<Work> undone{};  ///< Below that.
  static auto fields(auto& m) { return std::tie(m.name, m.next, m.undone); }
};

struct StoredRecord {
  std::shared_ptr<const std::string> bytes;
  std::uint32_t source = 0;   ///< The same for the records that one worker has pushed.
  std::uint32_t holders = 0;  ///< How many workers were lost while they held it.
};

struct StoredRecordQueue {
  std::string name;
  wire::OpenQueue spec;
  bool is_closed = false;
  std::uint64_t count = 0;
  std::vector<StoredRecord> records{};  ///< Oldest first. They are in a file of their own.
  static auto fields(auto& m) { return std::tie(m.name, m.spec, m.is_closed, m.count); }
};

struct Manifest {
  std::uint64_t step = 0;
  std::uint64_t seed = 0;
  std::vector<StoredVariable> variables{};
  std::vector<StoredCounter> counters{};
  std::string remembered{};
  std::vector<wire::PartChecksum> parts{};  ///< By the ps that wrote it.
  std::vector<StoredWorkQueue> queues{};
  std::vector<StoredRecordQueue> record_queues{};  ///< Only standing servers store these.
  /// The layers of each ps's tables, oldest first. In format 1 the parts have the tables.
  std::vector<std::vector<wire::LayerInfo>> chains{};
  static auto fields(auto& m) {
    return std::tie(m.step, m.seed, m.variables, m.counters, m.remembered, m.parts, m.queues,
                    m.record_queues, m.chains);
  }
};

/// Describes one block of a part or a layer.
struct BlockInfo {
  // The `array` of a table.
  static constexpr std::uint32_t kRows = 0;
  static constexpr std::uint32_t kOccurrences = 1;
  static constexpr std::uint32_t kTableArrays = 4;
  /// The array of the keys that have been erased from one of those two.
  static constexpr std::uint32_t erasures_of(std::uint32_t array) { return array + 2; }

  static constexpr std::size_t kEntryHead = 12;  ///< The bytes of a key and an age.
  static constexpr std::uint64_t kMostBytes = std::uint64_t{2} << 20U;

  std::uint32_t variable = 0;  ///< A place in the manifest, or among a layer's tables.
  std::uint32_t array = 0;     ///< Of a tensor: 0 for the weights, and then each slot of state.
  std::uint64_t first = 0;     ///< The first and the last element, or key.
  std::uint64_t last = 0;
  std::uint64_t count = 0;  ///< Of elements, or of keys.
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::uint64_t checksum = 0;
  static auto fields(auto& m) {
    return std::tie(m.variable, m.array, m.first, m.last, m.count, m.offset, m.bytes, m.checksum);
  }
};

[[nodiscard]] inline Path manifest_path(const Path& checkpoint) { return checkpoint / "manifest"; }
[[nodiscard]] inline Path part_path(const Path& checkpoint, std::size_t part) {
  return checkpoint / ("part-" + std::to_string(part));
}

[[nodiscard]] std::uint64_t checksum_of(std::span<const std::byte> bytes);

void write_manifest(FileSystem& files, const Path& checkpoint, const Manifest& manifest);
/// Throws `CorruptCheckpoint`, or an input error if the format is newer than this one.
[[nodiscard]] Manifest read_manifest(FileSystem& files, const Path& checkpoint);

[[nodiscard]] wire::Bytes encode_index(const std::vector<BlockInfo>& blocks);
/// Throws `CorruptCheckpoint` in the name of `path`.
[[nodiscard]] std::vector<BlockInfo> decode_index(std::span<const std::byte> bytes,
                                                  const Path& path);

}  // namespace shardwell::checkpoint
