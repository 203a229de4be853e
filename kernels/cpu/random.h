#pragma once

#include <cstdint>
#include <span>

#include "shardwell/table.h"

// Random numbers that depend only on a stream and a position in it, and so not on the layout.

namespace shardwell::kernels {

/// SplitMix64, which can start anywhere.
[[nodiscard]] constexpr std::uint64_t draw(std::uint64_t stream, std::uint64_t position) {
  return row_key(stream + (position + 1) * 0x9E3779B97F4A7C15U);
}

/// Uniform in the open interval (0, 1), from the low 32 bits.
[[nodiscard]] constexpr double unit(std::uint64_t bits) {
  return (static_cast<double>(static_cast<std::uint32_t>(bits)) + 0.5) * 0x1p-32;
}

/// Fills `values` from the stream's position `first` on, with the same bits on every CPU.
void draw_normal(float mean, float stddev, std::uint64_t stream, std::uint64_t first,
                 std::span<float> values);

}  // namespace shardwell::kernels
