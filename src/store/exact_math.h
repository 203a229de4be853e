#pragma once

#include <cstdint>

// Reproducible pow and cos. The C library's versions differ between CPUs in their last bits. These
// use only correctly rounded operations, so every ps of a mixed cluster computes the same value.

namespace shardwell::store {

[[nodiscard]] double power(double base, std::uint64_t exponent);

/// cos(pi * x) for x in [0, 1].
[[nodiscard]] double cos_pi(double x);

}  // namespace shardwell::store
