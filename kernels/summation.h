#pragma once

#include <cstddef>

// The order in which workers' gradients are added, on CPUs and GPUs alike.
//
// The list of gradients is cut into groups of `kGroupSize`, whose sums are added in order. Within a
// group they are added as a binary tree: neighbours, then pairs, then fours. So the workers of a
// host can add up their subtrees before they send them, and the total keeps every bit.

namespace shardwell::kernels {

inline constexpr std::size_t kGroupSize = 8;

}  // namespace shardwell::kernels
