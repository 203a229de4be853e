#include "server/update/grad_norm_reducer.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

namespace shardwell::server {

// Blocks are summed by variable name and position, which no layout or arrival order changes.
std::optional<wire::GlobalNorm> GradNormReducer::receive(wire::PsIndex ps,
                                                         wire::PartialNorms measured) {
  const std::uint64_t step = measured.step;
  auto& by_ps = measured_[step];
  by_ps.emplace(ps, std::move(measured));
  if (by_ps.size() < ps_count_) return std::nullopt;

  std::map<std::string_view, std::vector<double>> by_name;
  for (const auto& [index, part] : by_ps) {
    for (const auto& [variable, squares] : part.shards) {
      const store::VariableSpec& spec = registry_.spec(variable);
      std::vector<double>& all = by_name[spec.name];
      if (spec.is_table && all.size() == squares.size()) {
        std::ranges::transform(all, squares, all.begin(), std::plus());
      } else {
        all.insert(all.end(), squares.begin(), squares.end());
      }
    }
  }
  double total = 0;
  for (const auto& [name, squares] : by_name) {
    for (const double square : squares) total += square;
  }
  measured_.erase(step);
  return wire::GlobalNorm{step, std::sqrt(total)};
}

}  // namespace shardwell::server
