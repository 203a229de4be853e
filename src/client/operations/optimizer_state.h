#pragma once

#include <cstdint>
#include <string>

#include "client/operations/operation.h"
#include "client/variable.h"

namespace shardwell::client {

/// Reads a tensor's optimizer state, or replaces it, one chunk after the other.
class OptimizerStateOperation final : public Operation {
 public:
  /// Reads unless there is a `replacement`, which it borrows.
  OptimizerStateOperation(const DeclaredVariable& variable, const OptimizerState* replacement)
      : Operation(Ordering::exclusive), variable_(variable), replacement_(replacement) {}

  /// Throws a usage error if the replacement was refused.
  [[nodiscard]] OptimizerState take_state();

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  [[nodiscard]] store::ElementRange range() const {
    return variable_.shards[shard_].layout.chunk(chunk_);
  }

  const DeclaredVariable& variable_;
  const OptimizerState* replacement_;
  std::size_t shard_ = 0;
  std::uint64_t chunk_ = 0;
  OptimizerState state_;
  std::string refusal_;
};

}  // namespace shardwell::client
