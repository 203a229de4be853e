#include "client/operations/coordination.h"

namespace shardwell::client {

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
