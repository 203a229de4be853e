#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <variant>
#include <vector>

#include "device/gpu.h"
#include "store/blocks.h"

// A shard's state as a few flat arrays, for checkpoints. They point at the shard's own memory, and
// are valid until it changes. Copying the arrays and pointing at the copies makes a snapshot.

namespace shardwell::store {

struct Array {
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
  Range range;
  std::vector<Array> arrays;  ///< The weights, and then each slot of state.
};

/// The state of a `KeyIndex`.
struct IndexImage {
  Array slots;
  std::vector<std::uint32_t> leaves;  ///< The place of each in `slots`, in key order.
};

struct TableImage {
  Array rows;
  std::size_t row_floats = 0;  ///< With their state.
  IndexImage numbers;          ///< Of the rows.
  IndexImage sightings;        ///< The push counts of ids that wait for admission.
  std::uint32_t now = 0;
  bool keeps_ages = false;
  std::uint32_t evict_after = 0;
};

using Image = std::variant<DenseImage, TableImage>;

template <class Visit>
void for_each_array(Image& image, Visit visit) {
  if (auto* const table = std::get_if<TableImage>(&image)) {
    for (Array* array : {&table->rows, &table->numbers.slots, &table->sightings.slots})
      visit(*array);
  } else {
    for (Array& array : std::get<DenseImage>(image).arrays) visit(array);
  }
}

}  // namespace shardwell::store
