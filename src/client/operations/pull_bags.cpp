#include "client/operations/pull_bags.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "wire/row_layout.h"

namespace shardwell::client {
namespace {

/// The most bags of a run, and the most ids.
std::size_t longest_run(const ClientState& state, const DeclaredVariable& table) {
  return std::min(wire::most_packed(state.context, table.size), state.most_keys_awaited());
}

}  // namespace

bool PullBagsOperation::should_pool_on_ps(ClientState& state, const DeclaredVariable& table,
                                          const IdBags& bags) {
  const std::size_t longest = longest_run(state, table);
  std::uint32_t begin = 0;
  const auto fits = [&](std::uint32_t end) { return end - std::exchange(begin, end) <= longest; };
  return std::has_single_bit(state.ps_count()) && state.ps_count() <= kernels::kGroupSize &&
         bags.are_smaller_than_rows(table.size, state.ps_count()) &&
         std::ranges::all_of(bags.ends, fits) && state.sends_rows_in_messages();
}

IdBags PullBagsOperation::take_run(std::size_t most) {
  const std::uint32_t begin = next_bag_ == 0 ? 0 : bags_.ends[next_bag_ - 1];
  IdBags run;
  for (; next_bag_ < bags_.ends.size() && run.ends.size() < most &&
         bags_.ends[next_bag_] - begin <= most;
       ++next_bag_)
    run.ends.push_back(bags_.ends[next_bag_] - begin);
  if (run.ends.size() == bags_.ends.size()) return bags_;

  std::vector<store::Key> keys(run.ends.back());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    keys[i] = bags_.unique->keys()[bags_.unique->groups()[begin + i]];
    if (!bags_.weights.empty()) run.weights.push_back(bags_.weights[begin + i]);
  }
  const auto unique = std::make_shared<store::UniqueKeys>();
  unique->assign(keys);
  run.unique = unique;
  return run;
}

bool PullBagsOperation::advance(ClientState& state) {
  if (next_bag_ == bags_.ends.size() || !state.may_ask() ||
      2 * std::ranges::max(state.keys_awaited) > state.most_keys_awaited())
    return false;
  const std::uint64_t first = next_bag_;
  const IdBags bags = take_run(longest_run(state, table_));
  Run& run = awaited_[first] = {bags.ends.size()};
  run.sums.resize(state.ps_count() * run.bags * table_.size);
  state.bytes_awaited += run.sums.size() * sizeof(float);
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps) {
    const wire::PackedBags packed =
        state.bag_packer.pack(bags.unique->keys(), bags.view(), state.keys_of(ps)).value();
    state.keys_awaited[ps] += run.costs.emplace_back(packed.numbers.size() + run.bags);
    state.send(ps, request_id(), wire::ReadBags{table_.id, first, packed});
  }
  return true;
}

void PullBagsOperation::receive(ClientState& state, wire::PsIndex from,
                                const wire::Reply::Body& reply) {
  const auto& [first, sums, numbers] = expect<wire::PulledRows>(reply);
  const auto entry = awaited_.find(first);
  if (entry == awaited_.end()) wire::malformed();
  Run& run = entry->second;
  const std::size_t floats = run.bags * table_.size;
  if (run.costs[from] == 0 || sums.size() != floats) wire::malformed();
  std::ranges::copy(sums, &run.sums[from * floats]);
  state.keys_awaited[from] -= std::exchange(run.costs[from], 0);
  state.bytes_awaited -= sums.size_bytes();
  if (std::ranges::max(run.costs) > 0) return;

  std::vector<kernels::Source> sources(state.ps_count());
  for (std::size_t ps = 0; ps < sources.size(); ++ps) sources[ps].data = &run.sums[ps * floats];
  kernels::sum(sources, sums_.subspan(first * table_.size, floats));
  awaited_.erase(entry);
  if (!awaited_.empty() || next_bag_ < bags_.ends.size()) return;
  bags_ = {};
  finish();
}

}  // namespace shardwell::client
