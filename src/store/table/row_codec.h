#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/widen.h"
#include "shardwell/table.h"

namespace shardwell::store {

/// Converts between a full row, which is its values and then its optimizer state in float32, and a
/// stored row, whose values may have 16 bits.
struct RowCodec {
  Storage storage = Storage::float32;
  std::size_t width = 0;
  std::size_t state = 0;  ///< In floats.

  /// Whether a stored row differs from a full one.
  [[nodiscard]] bool is_packed() const { return storage != Storage::float32; }
  [[nodiscard]] std::size_t full_floats() const { return width + state; }
  [[nodiscard]] std::size_t stored_floats() const { return value_floats() + state; }

  void unpack_values(const float* stored, float* values) const {
    if (!is_packed()) return static_cast<void>(std::copy_n(stored, width, values));
    kernels::widen(format(), reinterpret_cast<const std::uint16_t*>(stored), {values, width});
  }

  void unpack(const float* stored, float* full) const {
    unpack_values(stored, full);
    std::copy_n(stored + value_floats(), state, full + width);
  }

  /// Rounds stochastically if it is given a random stream, and else to the nearest.
  void pack_values(const float* values, float* stored,
                   std::optional<std::uint64_t> stream = {}) const {
    if (!is_packed()) return static_cast<void>(std::copy_n(values, width, stored));
    kernels::round_to(format(), {values, width}, stream, reinterpret_cast<std::uint16_t*>(stored));
  }

  void pack(const float* full, float* stored, std::optional<std::uint64_t> stream = {}) const {
    pack_values(full, stored, stream);
    std::copy_n(full + width, state, stored + value_floats());
  }

  /// The room that a stored row's values take.
  [[nodiscard]] std::size_t value_floats() const { return is_packed() ? (width + 1) / 2 : width; }

 private:
  [[nodiscard]] kernels::Format format() const {
    return storage == Storage::float16 ? kernels::Format::float16 : kernels::Format::bfloat16;
  }
};

}  // namespace shardwell::store
