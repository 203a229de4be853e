#pragma once

#include <cstdint>

// The C library picks its pow and cos by CPU, and their last bits differ. These use only
// correctly rounded operations, so every ps of a mixed cluster computes the same value.

namespace shardwell::store {

[[nodiscard]] double power(double base, std::uint64_t exponent);

/// cos(pi * x) for x in [0, 1].
[[nodiscard]] double cos_pi(double x);

}  // namespace shardwell::store
