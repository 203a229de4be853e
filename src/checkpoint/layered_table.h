#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "checkpoint/part_reader.h"

// Reads one ps's share of a table through its layers, where a newer entry hides an older one.

namespace shardwell::checkpoint {

struct OpenLayer {
  wire::LayerInfo info;
  std::shared_ptr<const PartReader> file;
};

class LayeredTable {
 public:
  class Cursor;

  /// `layers` are oldest first, and outlive it.
  LayeredTable(std::span<const OpenLayer> layers, std::string_view name);

  /// Whether it has all entries, and not only changes to those of layers that it was not given.
  [[nodiscard]] bool is_complete() const { return is_complete_; }

  /// Reads the first floats of the key's row. False if there is none.
  [[nodiscard]] bool read_row(store::Key key, std::span<float> into) const;
  /// Verifies the rows, so that no `read_row` has to.
  void prepare_to_read_rows() const;
  [[nodiscard]] std::uint64_t count_rows() const;

 private:
  struct Source {
    const PartReader* file = nullptr;
    std::uint32_t variable = 0;
    std::uint32_t aging = 0;  // The steps from this layer to the newest.
  };

  [[nodiscard]] bool has_expired(std::uint32_t age) const {
    return evict_after_ > 0 && age >= evict_after_;
  }

  std::vector<Source> sources_;  // Newest first, back to the first that is complete.
  std::uint32_t evict_after_ = 0;
  bool is_complete_ = false;
};

/// Goes through one array of a table by ascending key. It holds a block of each layer.
class LayeredTable::Cursor {
 public:
  struct Entry {
    store::Key key = 0;
    std::uint32_t age = 0;
    std::span<const std::byte> value;  ///< Valid until the next entry is read.
    bool is_erasure = false;           ///< Only a table that is not complete gives those.
  };

  /// `array` is `kRows` or `kOccurrences`. It reads only the blocks that overlap `keys`.
  Cursor(LayeredTable table, std::uint32_t array, store::KeyRange keys = {});

  [[nodiscard]] std::optional<Entry> next();

 private:
  /// The ascending entries or erasures of one layer.
  struct Run {
    Source source;
    bool is_erasure = false;
    std::span<const BlockInfo> unread;
    wire::Bytes buffer{};
    TableEntries block{};
    store::ElementRange rest{};  // Of the block.

    [[nodiscard]] store::Key key() const { return block.keys[rest.begin]; }
  };

  /// False at the run's end.
  [[nodiscard]] bool fill(Run& run) const;

  LayeredTable table_;
  store::KeyRange keys_;
  std::vector<Run> runs_;  // Newest first.
};

}  // namespace shardwell::checkpoint
