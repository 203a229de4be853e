#pragma once

#include <cstddef>
#include <cstdint>

namespace shardwell::kernels {

/// How the elements of a gradient or of an activation are stored. Weights and optimizer state are
/// always float32.
enum class Format : std::uint8_t { float32, float16, bfloat16 };

[[nodiscard]] constexpr std::size_t bytes_of(Format format) {
  return format == Format::float32 ? 4 : 2;
}

}  // namespace shardwell::kernels
