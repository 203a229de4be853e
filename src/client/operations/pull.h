#pragma once

#include <cstdint>
#include <span>

#include "client/operations/operation.h"
#include "client/variable.h"

namespace shardwell::client {

/// Pulls a tensor chunk by chunk: from shared memory, from a confirmed preview, by a one-sided get,
/// or in messages.
class PullOperation final : public Operation {
 public:
  PullOperation(DeclaredVariable& variable, std::span<float> values,
                kernels::Format format = kernels::Format::float32)
      : Operation(Ordering::shared), variable_(variable), values_(values), format_(format) {}

 private:
  bool advance(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  void read(ClientState& state, const DeclaredVariable::Shard& shard, std::uint64_t chunk);
  /// Whether previews have the values that a ps would send this pull.
  [[nodiscard]] bool takes_previews(const ClientState& state) const {
    return format_ == wire::format_of(state.context.settings.compression);
  }
  void copy_preview(ClientState& state, const DeclaredVariable::Shard& shard, std::uint64_t chunk);
  void arrived(ClientState& state, std::uint64_t bytes);

  DeclaredVariable& variable_;
  std::span<float> values_;
  kernels::Format format_;  // Of chunks that travel in messages.
  std::uint64_t turn_ = 0;  // Round-robin position over the shards' chunks.
  std::uint64_t elements_asked_ = 0;
  std::uint64_t bytes_arrived_ = 0;
};

/// Copies a chunk to its place in `values`, which begin at the tensor's element `first`. Throws a
/// protocol error if it has no place there.
void store_chunk(const ClientState& state, const wire::PullChunk& chunk, std::span<float> values,
                 std::uint64_t first = 0);

}  // namespace shardwell::client
