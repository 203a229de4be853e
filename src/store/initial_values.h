#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "store/spec.h"

namespace shardwell::store {

/// Returns the id of the random sequence from which a variable's initial values are drawn.
[[nodiscard]] std::uint64_t stream_of(std::uint64_t seed, std::string_view name);

/// The same for one row of a table.
[[nodiscard]] inline std::uint64_t stream_of(std::uint64_t table, std::uint64_t key) {
  return row_key(table ^ key);
}

/// Writes elements [first, first + values.size()) of the sequence. `SuppliedValues` gives zeros.
void initialize(const InitRule& rule, std::uint64_t stream, std::uint64_t first,
                std::span<float> values);

}  // namespace shardwell::store
