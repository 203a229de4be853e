#include "wire/packed.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/widen.h"
#include "store/blocks.h"
#include "wire/archive.h"

namespace shardwell::wire {
namespace {

static_assert(store::kPieceElements - 1 <= std::numeric_limits<std::uint16_t>::max());

/// A power of two that puts the largest value just under the format's largest.
float unit_for(kernels::Format format, std::span<const float> piece) {
  if (format == kernels::Format::bfloat16) return 1;
  return std::ldexp(1.0F, std::max(-100, std::ilogb(kernels::largest_magnitude(piece))) - 14);
}

/// The magnitude that about this share of the values reach, by a sample. The golden ratio spreads
/// that evenly over the rows and columns of any matrix.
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

const Packed& Packer::pack(kernels::Format format, std::span<const float> piece) {
  const float unit = unit_for(format, piece);
  values_.resize(piece.size());
  kernels::narrow(format, piece, 1 / unit, values_.data());
  return packed_ = {format, static_cast<std::uint32_t>(piece.size()), unit, values_, {}};
}

const Packed& Packer::pack_largest(double share, std::span<const float> piece,
                                   std::span<float> carried) {
  kernels::sum(std::array<kernels::Source, 2>{{{carried.data()}, {piece.data()}}}, carried);
  const float threshold = threshold_of(carried, share);
  std::array<std::uint16_t, 256> found;  // NOLINT(*-member-init): written before it is read.
  places_.clear();
  for (std::size_t first = 0; first < carried.size(); first += found.size()) {
    std::uint16_t* next = found.data();
    for (std::size_t i = first; i < std::min(carried.size(), first + found.size()); ++i) {
      *next = static_cast<std::uint16_t>(i);  // Without a branch, which would mispredict.
      next += std::abs(carried[i]) >= threshold ? 1 : 0;
    }
    places_.insert(places_.end(), found.data(), next);
  }

  std::vector<float> taken(places_.size());
  std::ranges::transform(places_, taken.begin(),
                         [&](std::uint16_t place) { return carried[place]; });
  pack(kernels::Format::bfloat16, taken);
  kernels::widen(packed_.format, values_.data(), taken);
  for (std::size_t i = 0; i < taken.size(); ++i) carried[places_[i]] -= taken[i];
  packed_.size = static_cast<std::uint32_t>(piece.size());
  packed_.places = places_;
  return packed_;
}

void unpack(const Packed& packed, std::span<float> piece) {
  const auto& [format, size, unit, values, places] = packed;
  const bool is_whole = places.empty() && values.size() == size;
  if (size != piece.size() || (!is_whole && places.size() != values.size())) malformed();
  if (is_whole) {
    kernels::widen(format, values.data(), piece);
  } else {
    std::vector<float> some(values.size());
    kernels::widen(format, values.data(), some);
    std::ranges::fill(piece, 0.0F);
    for (std::size_t i = 0; i < some.size(); ++i) {
      if (places[i] >= size) malformed();
      piece[places[i]] = some[i];
    }
  }
  if (unit != 1) kernels::sum(std::array{kernels::Source{piece.data(), unit}}, piece);
}

}  // namespace shardwell::wire
