#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <variant>
#include <vector>

#include "device/gpu.h"
#include "store/table/keys.h"
#include "store/table/row_codec.h"
#include "store/tensor/blocks.h"

// A shard's state as a few flat arrays, for checkpoints. They point at the shard's own memory, and
// are valid until it changes. Copying the arrays and pointing at the copies makes a snapshot.

namespace shardwell::store {

struct MemoryRange {
  const std::byte* data = nullptr;
  std::uint64_t bytes = 0;
  const device::Stream* stream = nullptr;  ///< Set if it is on a GPU.

  /// Works on any thread.
  void read(std::uint64_t offset, std::span<std::byte> into) const {
    if (stream == nullptr)
      return static_cast<void>(std::memcpy(into.data(), data + offset, into.size()));
    stream->copy(into.data(), data + offset, into.size());
    stream->synchronize();
  }
};

struct DenseImage {
  ElementRange range;
  std::vector<MemoryRange> arrays;  ///< The weights, and then each slot of state.
};

struct IndexSlot {
  Key key = 0;
  std::uint32_t value = 0;  ///< 0 in a free slot.
  std::uint32_t step = 0;   ///< When it was last used, modulo 2^32.
};

/// The state of a `KeyIndex`, in the first two fields, or its changes, in the others.
struct IndexImage {
  MemoryRange slots{};
  std::vector<std::uint32_t> leaves{};  ///< The place of each in `slots`, in key order.
  std::vector<IndexSlot> written{};     ///< These two are ascending.
  std::vector<Key> erased{};
};

struct TableImage {
  MemoryRange rows;
  RowCodec codec;
  IndexImage numbers;      ///< Of the rows.
  IndexImage occurrences;  ///< The push counts of ids that wait for admission.
  std::uint32_t now = 0;
  bool keeps_ages = false;
  std::uint32_t evict_after = 0;
  bool is_complete = true;  ///< Or else it has the changes since the last save.

  [[nodiscard]] const float* row(std::uint32_t number) const {
    return reinterpret_cast<const float*>(rows.data) + (number - 1) * codec.stored_floats();
  }
};

using ShardImage = std::variant<DenseImage, TableImage>;

template <class Visit>
void for_each_array(ShardImage& image, Visit visit) {
  if (auto* const table = std::get_if<TableImage>(&image)) {
    for (MemoryRange* array : {&table->rows, &table->numbers.slots, &table->occurrences.slots})
      visit(*array);
  } else {
    for (MemoryRange& array : std::get<DenseImage>(image).arrays) visit(array);
  }
}

}  // namespace shardwell::store
