#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/kernels.h"
#include "store/table/row_merger.h"

// An order-independent sum of the squared norms of table rows, whose order depends on the layout.
// Each norm is rounded to a float, and added to the double for its exponent. Those sums are exact
// for up to 2^29 rows.

namespace shardwell::store {

inline constexpr std::size_t kNormBins = 256;

inline void add_squared_norms(const SparseRows& rows, std::size_t width, std::span<double> bins) {
  const kernels::Source all{rows.values.data()};
  for (std::size_t row = 0; row < rows.keys.size(); ++row) {
    const auto square = static_cast<float>(kernels::squared_norm({&all, 1}, row * width, width));
    bins[std::bit_cast<std::uint32_t>(square) >> 23U] += static_cast<double>(square);
  }
}

}  // namespace shardwell::store
