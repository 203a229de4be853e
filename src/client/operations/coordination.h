#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "client/operations/operation.h"

// The operations that move no parameters: queues, counters, checkpoints, statistics.

namespace shardwell::client {

/// Sends ps 0 one request, and waits for its one reply, which must not point into its frame.
template <class Reply>
class CoordinatorCall final : public Operation {
 public:
  explicit CoordinatorCall(wire::Request::Body request)
      : Operation(Ordering::exclusive), request_(std::move(request)) {}

  [[nodiscard]] Reply& reply() { return reply_; }

 private:
  void start(ClientState& state) override { state.send(0, request_id(), std::move(request_)); }
  void receive(ClientState& state, wire::PsIndex /*from*/,
               const wire::Reply::Body& reply) override {
    reply_ = expect<Reply>(reply);
    if constexpr (requires { reply_.has_waited; }) {
      if (reply_.has_waited) state.note_sitting_out();
    }
    if constexpr (requires { reply_.has_missed_steps; }) {
      if (reply_.has_missed_steps) state.outdate_copies();
    }
    finish();
  }

  wire::Request::Body request_;
  Reply reply_;
};

/// Asks every ps for its statistics.
class ShardStatsOperation final : public Operation {
 public:
  explicit ShardStatsOperation(std::optional<wire::VariableId> only)
      : Operation(Ordering::exclusive), only_(only) {}

  [[nodiscard]] const std::vector<ShardStats>& shards() const { return shards_; }

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  std::optional<wire::VariableId> only_;
  std::vector<ShardStats> shards_;
  wire::PsIndex answered_ = 0;
};

/// Stops taking part in steps: until the next commit (`wire::SitOut`), or for good (`wire::Leave`).
class WithdrawOperation final : public Operation {
 public:
  explicit WithdrawOperation(wire::Request::Body how)
      : Operation(Ordering::exclusive), how_(std::move(how)) {}

 private:
  void start(ClientState& state) override;

  wire::Request::Body how_;
};

}  // namespace shardwell::client
