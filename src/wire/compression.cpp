#include "wire/compression.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/widen.h"
#include "store/tensor/blocks.h"
#include "wire/archive.h"

namespace shardwell::wire {
namespace {

std::size_t count_of(std::span<const std::uint64_t> present) {
  std::size_t count = 0;
  for (const std::uint64_t word : present) count += static_cast<std::size_t>(std::popcount(word));
  return count;
}

/// Calls `visit` with the number of each bit that is set, and its place.
template <class Visit>
void for_each_present(std::span<const std::uint64_t> present, Visit visit) {
  for (std::size_t word = 0, number = 0; word < present.size(); ++word) {
    for (std::uint64_t bits = present[word]; bits != 0; bits &= bits - 1)
      visit(number++, 64 * word + static_cast<std::size_t>(std::countr_zero(bits)));
  }
}

/// A power of two that puts the largest value just under the format's largest.
float unit_for(kernels::Format format, std::span<const float> chunk) {
  if (format == kernels::Format::bfloat16) return 1;
  return std::ldexp(1.0F, std::max(-100, std::ilogb(kernels::largest_magnitude(chunk))) - 14);
}

/// Estimates, from a sample, the magnitude that this share of the values reach. Golden-ratio
/// strides spread the sample evenly over the rows and columns of any matrix.
float threshold_of(std::span<const float> values, double share) {
  std::array<float, 1024> sample{};
  std::uint32_t turn = 0;
  for (float& magnitude : sample)
    magnitude = std::abs(values[std::uint64_t{turn += 0x9E3779B9U} * values.size() >> 32U]);
  auto* const last = &sample.at(static_cast<std::size_t>(share * (sample.size() - 1)));
  std::ranges::nth_element(sample, last, std::greater());
  return std::max(*last, std::numeric_limits<float>::min());
}

}  // namespace

const CompressedChunk& ChunkCompressor::pack(kernels::Format format, std::span<const float> chunk) {
  const float unit = unit_for(format, chunk);
  values_.resize(chunk.size());
  kernels::narrow(format, chunk, 1 / unit, values_.data());
  return packed_ = {format, static_cast<std::uint32_t>(chunk.size()), unit, values_, {}};
}

const CompressedChunk& ChunkCompressor::pack_largest(double share, std::span<const float> chunk,
                                                     std::span<float> carried) {
  kernels::sum(std::array<kernels::Source, 2>{{{carried.data()}, {chunk.data()}}}, carried);
  const float threshold = threshold_of(carried, share);
  present_.assign(store::divide_up(carried.size(), 64), 0);
  for (std::size_t i = 0; i < carried.size(); ++i)
    present_[i / 64] |= static_cast<std::uint64_t>(std::abs(carried[i]) >= threshold) << i % 64;

  std::vector<float> taken(count_of(present_));
  for_each_present(present_, [&](std::size_t i, std::size_t place) { taken[i] = carried[place]; });
  pack(kernels::Format::bfloat16, taken);
  kernels::widen(packed_.format, values_.data(), taken);
  for_each_present(present_, [&](std::size_t i, std::size_t place) { carried[place] -= taken[i]; });
  packed_.size = static_cast<std::uint32_t>(chunk.size());
  packed_.present = present_;
  return packed_;
}

void unpack(const CompressedChunk& packed, std::span<float> chunk) {
  const auto& [format, size, unit, values, present] = packed;
  if (size != chunk.size() || values.size() != (present.empty() ? size : count_of(present)))
    malformed();
  if (present.empty()) {
    kernels::widen(format, values.data(), chunk);
  } else {
    std::vector<float> some(values.size());
    kernels::widen(format, values.data(), some);
    std::ranges::fill(chunk, 0.0F);
    for_each_present(present, [&](std::size_t i, std::size_t place) {
      if (place >= chunk.size()) malformed();
      chunk[place] = some[i];
    });
  }
  if (unit != 1) kernels::sum(std::array{kernels::Source{chunk.data(), unit}}, chunk);
}

}  // namespace shardwell::wire
