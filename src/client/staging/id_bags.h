#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "store/optimizers.h"
#include "store/table/keys.h"

namespace shardwell::client {

/// A copy of the bags of one call, with each id replaced by the number of its unique key.
struct IdBags {
  std::shared_ptr<const store::UniqueKeys> unique;
  std::vector<std::uint32_t> ends;
  std::vector<float> weights;

  [[nodiscard]] kernels::Bags view() const { return {ends, unique->groups(), weights}; }

  /// Whether these gradients are sure to give no row a gradient that rejects the step.
  [[nodiscard]] bool are_harmless_with(std::span<const float> gradients) const {
    const float weight = std::max(kernels::largest_magnitude(weights), 1.0F);
    const float gradient = std::max(kernels::largest_magnitude(gradients), 1.0F);
    // With its rounding, an addition raises a sum by at most twice its term.
    const auto most_terms = static_cast<float>(unique->groups().size());
    return 2 * most_terms * weight * gradient <= store::kMaxGradient;
  }

  /// Whether a row for each bag, to or from each of so many ps ranks, takes fewer bytes than a row
  /// for each unique key.
  [[nodiscard]] bool are_smaller_than_rows(std::size_t width, std::size_t ps_count) const {
    const std::size_t row = width * sizeof(float);
    const std::size_t entry = sizeof(std::uint16_t) + (weights.empty() ? 0 : sizeof(float));
    return ps_count * ends.size() * (row + sizeof(std::uint16_t)) +
               unique->groups().size() * entry <
           unique->keys().size() * row;
  }
};

}  // namespace shardwell::client
