#include "cluster/gpus.h"

#include <algorithm>
#include <map>
#include <string>

namespace shardwell::cluster {

GpuAssignment assign_gpus(std::span<const RankPlacement> seats, std::span<const Role> roles) {
  GpuAssignment deal{std::vector<std::optional<std::size_t>>(seats.size())};
  std::map<std::string, std::size_t> users;
  for (const bool workers : {true, false}) {
    for (std::size_t rank = 0; rank < seats.size(); ++rank) {
      if ((roles[rank] != Role::ps) != workers) continue;
      const std::vector<std::string>& gpus = seats[rank].gpus;
      if (gpus.empty()) {
        deal.all_have_their_own = false;
        continue;
      }
      const auto least_used =
          std::ranges::min_element(gpus, {}, [&](const auto& gpu) { return users[gpu]; });
      deal.choices[rank] = static_cast<std::size_t>(least_used - gpus.begin());
      if (++users[*least_used] == 1) continue;
      deal.all_have_their_own = false;
      deal.workers_share = deal.workers_share || workers;
    }
  }
  return deal;
}

}  // namespace shardwell::cluster
