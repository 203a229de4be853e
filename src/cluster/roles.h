#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shardwell/options.h"

// Chooses which ranks are ps ranks, workers and evaluators.

namespace shardwell::cluster {

/// A rank's host and GPUs, from which its role is chosen.
struct RankPlacement {
  std::uint32_t host = 0;           ///< Equal for the ranks of one host.
  std::optional<Role> role;         ///< If it was given one.
  std::vector<std::string> gpus{};  ///< The GPUs that it sees, by ids that are equal on all ranks.
};

/// Makes evaluators of the last ranks that have no role, until there are `wanted` or more.
void choose_evaluators(std::span<std::optional<Role>> roles, int wanted);

/// Gives each rank, of which none is an evaluator, its role. Throws a usage error for a layout that
/// cannot work.
[[nodiscard]] std::vector<Role> assign_roles(std::span<const RankPlacement> seats, Ps ps);

}  // namespace shardwell::cluster
