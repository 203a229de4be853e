#include "server/update/subtrees.h"

#include <algorithm>
#include <bit>

#include "kernels/summation.h"

namespace shardwell::server {
namespace {

bool lie_together(std::span<const DensePush> parts, bool hosts_add) {
  const DensePush& first = parts.front();
  return std::ranges::all_of(parts.subspan(1), [&](const DensePush& part) {
    if (first.mapped != nullptr) return part.mapped != nullptr;
    return hosts_add && part.push.host && part.push.host == first.push.host;
  });
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a group's tree.
void cut_group(std::span<const DensePush> parts, bool hosts_add, std::vector<Subtree>& subtrees) {
  if (lie_together(parts, hosts_add)) return subtrees.push_back({parts});
  const std::size_t middle = std::bit_floor(parts.size() - 1);
  cut_group(parts.first(middle), hosts_add, subtrees);
  cut_group(parts.subspan(middle), hosts_add, subtrees);
  ++subtrees.back().additions;
}

}  // namespace

std::vector<Subtree> cut_into_subtrees(std::span<const DensePush> parts, bool hosts_add) {
  std::vector<Subtree> subtrees;
  for (std::size_t begin = 0; begin < parts.size(); begin += kernels::kGroupSize) {
    cut_group(parts.subspan(begin, std::min(kernels::kGroupSize, parts.size() - begin)), hosts_add,
              subtrees);
    if (begin > 0) ++subtrees.back().additions;
  }
  if (subtrees.size() > 1) --subtrees.back().additions;
  return subtrees;
}

}  // namespace shardwell::server
