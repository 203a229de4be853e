#pragma once

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "kernels/format.h"
#include "shardwell/options.h"

namespace shardwell::wire {

/// A chunk of a tensor in 16 bits an element; under top-k, only its largest elements.
struct CompressedChunk {
  kernels::Format format = kernels::Format::bfloat16;
  std::uint32_t size = 0;  ///< Of the chunk.
  float unit = 1;          ///< The scale factor of the values.
  std::span<const std::uint16_t> values;
  std::span<const std::uint64_t> present;  ///< A bitmap of the elements sent; empty if all are.
  static auto fields(auto& m) { return std::tie(m.format, m.size, m.unit, m.values, m.present); }
};

[[nodiscard]] inline kernels::Format format_of(Compression compression) {
  if (compression.kind == Compression::Kind::none) return kernels::Format::float32;
  return compression.kind == Compression::Kind::float16 ? kernels::Format::float16
                                                        : kernels::Format::bfloat16;
}

/// Compresses chunks. Each result is valid until the next call.
class ChunkCompressor {
 public:
  const CompressedChunk& pack(kernels::Format format, std::span<const float> chunk);

  /// Top-k with error feedback: adds the chunk to `carried`, and moves about this share of its
  /// largest elements into the result.
  const CompressedChunk& pack_largest(double share, std::span<const float> chunk,
                                      std::span<float> carried);

  [[nodiscard]] const CompressedChunk& last() const { return packed_; }

 private:
  CompressedChunk packed_;
  std::vector<std::uint16_t> values_;
  std::vector<std::uint64_t> present_;
};

/// Throws if it is malformed, or not of this size.
void unpack(const CompressedChunk& packed, std::span<float> chunk);

}  // namespace shardwell::wire
