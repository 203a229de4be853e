#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "store/table/keys.h"

// How bags of ids travel. Where a batch has more distinct rows than bags, one sum or one gradient
// for each bag takes fewer bytes than one for each row.

namespace shardwell::wire {

/// The entries of some bags whose keys lie in one range.
struct PackedBags {
  static constexpr std::size_t kMostEntries = std::numeric_limits<std::uint16_t>::max();

  std::span<const store::Key> keys;        ///< Unique and ascending.
  std::span<const std::uint16_t> lengths;  ///< Of each bag.
  std::span<const std::uint16_t> numbers;  ///< Each entry's place among the keys.
  std::span<const float> weights;          ///< Of each entry. Empty if all are 1.
  static auto fields(auto& m) { return std::tie(m.keys, m.lengths, m.numbers, m.weights); }

  /// Whether the parts fit together. Check this before anything else if the sender is not trusted.
  [[nodiscard]] bool is_consistent() const;
};

/// Packs bags, and reuses its memory from call to call.
class BagPacker {
 public:
  /// `keys` are those that the bags' numbers refer to. Returns nothing if too many entries are in
  /// the range. The result lasts until the next call.
  [[nodiscard]] std::optional<PackedBags> pack(std::span<const store::Key> keys,
                                               const kernels::Bags& bags, store::KeyRange range);

 private:
  std::vector<std::uint16_t> lengths_;
  std::vector<std::uint16_t> numbers_;
  std::vector<float> weights_;
};

/// A copy of packed bags, as the kernels take them.
struct UnpackedBags {
  UnpackedBags() = default;
  explicit UnpackedBags(const PackedBags& packed);

  [[nodiscard]] kernels::Bags view() const { return {ends, numbers, weights}; }

  std::vector<store::Key> keys;
  std::vector<std::uint32_t> ends;
  std::vector<std::uint32_t> numbers;
  std::vector<float> weights;
};

/// Whether bags with these gradients and weights are sure to give their rows finite gradients.
[[nodiscard]] bool cannot_overflow(std::span<const float> gradients,
                                   std::span<const float> weights);

}  // namespace shardwell::wire
