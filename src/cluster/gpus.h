#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "cluster/roles.h"

namespace shardwell::cluster {

/// Which GPU each rank gets.
struct GpuAssignment {
  /// By rank: an index into the GPUs that it sees, unless it sees none.
  std::vector<std::optional<std::size_t>> choices;
  bool workers_share = false;      ///< Whether two workers got the same.
  bool all_have_their_own = true;  ///< The ps ranks too.
};

/// Workers choose first and then ps ranks, each in rank order. A rank takes the first of the GPUs
/// that it sees which has the fewest ranks so far.
[[nodiscard]] GpuAssignment assign_gpus(std::span<const RankPlacement> seats,
                                        std::span<const Role> roles);

}  // namespace shardwell::cluster
