#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "server/update/step_plan.h"

// Cuts the tree in which pushes are added (kernels/summation.h) into the largest subtrees that lie
// on one host, so that each host sends one sum in place of its workers' pushes.

namespace shardwell::server {

/// Pushes that one rank can add up: they are all mapped here, or all shared on one other host.
struct Subtree {
  std::span<const DensePush> parts;
  /// The list is in postfix order: after this sum, the last two sums are added so many times.
  std::size_t additions = 0;
};

/// The last addition of the tree is left out, so one or two sums remain. Without `hosts_add`, only
/// mapped pushes share a subtree.
[[nodiscard]] std::vector<Subtree> cut_into_subtrees(std::span<const DensePush> parts,
                                                     bool hosts_add);

}  // namespace shardwell::server
