#include "client/operations/optimizer_state.h"

#include <algorithm>

namespace shardwell::client {

OptimizerState OptimizerStateOperation::take_state() {
  if (!refusal_.empty()) throw Error(ErrorCategory::usage, refusal_);
  return std::move(state_);
}

void OptimizerStateOperation::start(ClientState& state) {
  if (shard_ == variable_.shards.size()) return finish();
  wire::Request::Body request = wire::AccessOptimizerState{variable_.id, chunk_};
  if (replacement_ != nullptr) {
    auto& [updates, slots] = std::get<wire::AccessOptimizerState>(request).replacement.emplace();
    updates = replacement_->updates;
    for (const std::span<const float> slot : replacement_->slots) {
      const auto values = slot.subspan(range().begin, range().size());
      slots.emplace_back(values.begin(), values.end());
    }
  }
  state.send(variable_.shards[shard_].ps, request_id(), std::move(request));
}

void OptimizerStateOperation::receive(ClientState& state, wire::PsIndex /*from*/,
                                      const wire::Reply::Body& reply) {
  if (const auto* refused = std::get_if<wire::Refused>(&reply)) {
    refusal_ = refused->reason;
    return finish();
  }
  const auto& [updates, slots] = expect<wire::OptimizerStateChunk>(reply);
  state_.updates = updates;
  state_.slots.resize(slots.size());
  for (std::size_t k = 0; k < slots.size(); ++k) {
    if (slots[k].size() != range().size()) wire::malformed();
    state_.slots[k].resize(variable_.size);
    std::ranges::copy(slots[k], &state_.slots[k][range().begin]);
  }
  if (++chunk_ == variable_.shards[shard_].layout.chunks()) {
    ++shard_;
    chunk_ = 0;
  }
  start(state);
}

}  // namespace shardwell::client
