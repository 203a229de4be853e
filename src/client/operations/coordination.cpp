#include "client/operations/coordination.h"

#include <algorithm>

namespace shardwell::client {
namespace {

/// Returns the payload of one round, a multiple of every element size.
std::size_t round_bytes(const wire::JobContext& job) {
  const std::uint64_t share = job.settings.collective_budget() / job.budget_shares();
  return std::clamp<std::uint64_t>(share / 8 * 8, 8, store::kChunkElements * sizeof(float));
}

}  // namespace

void CollectiveOperation::start(ClientState& state) {
  state.outdate_copies();
  const bool listens = collective_.kind == wire::CollectiveKind::broadcast &&
                       collective_.root != state.context.roster.place(state.worker);
  const std::size_t bytes = listens ? 0 : std::min(rest_.size(), round_bytes(state.context));
  state.send(0, request_id(), wire::CollectiveInput{collective_, rest_.first(bytes)});
}

void CollectiveOperation::receive(ClientState& state, wire::PsIndex /*from*/,
                                  const wire::Reply::Body& reply) {
  const std::span<const std::byte> data = expect<wire::CollectiveResult>(reply).data;
  if (data.size() > rest_.size()) wire::malformed();
  std::ranges::copy(data, rest_.begin());
  rest_ = rest_.subspan(data.size());
  if (rest_.empty()) return finish();
  start(state);
}

void AllGatherOperation::start(ClientState& state) {
  state.outdate_copies();
  const std::size_t most =
      std::max<std::size_t>(64, round_bytes(state.context) / state.context.budget_shares());
  const auto some = rest_.first(std::min(rest_.size(), most));
  rest_ = rest_.subspan(some.size());
  state.send(0, request_id(), wire::CollectiveInput{{wire::CollectiveKind::all_gather}, some});
}

void AllGatherOperation::receive(ClientState& state, wire::PsIndex /*from*/,
                                 const wire::Reply::Body& reply) {
  const auto& parts = expect<wire::AllGatherResult>(reply).parts;
  parts_.resize(std::max(parts_.size(), parts.size()));
  for (std::size_t i = 0; i < parts.size(); ++i)
    parts_[i].insert(parts_[i].end(), parts[i].begin(), parts[i].end());
  if (std::ranges::all_of(parts, &std::span<const std::byte>::empty)) return finish();
  start(state);
}

void ShardStatsOperation::start(ClientState& state) {
  shards_.resize(state.ps_count());
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps) {
    state.send(ps, request_id(),
               wire::GetShardStats{std::exchange(state.bytes_read[ps], 0), only_});
  }
}

void ShardStatsOperation::receive(ClientState& state, wire::PsIndex from,
                                  const wire::Reply::Body& reply) {
  shards_[from] = expect<wire::ShardStatsReply>(reply).stats;
  if (++answered_ == state.ps_count()) finish();
}

void WithdrawOperation::start(ClientState& state) {
  state.note_sitting_out();
  state.send(0, request_id(), how_);
  finish();
}

}  // namespace shardwell::client
