#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "client/operations/operation.h"

namespace shardwell::client {

/// Meets the other workers at ps 0. A small input goes along. Of a large one, the ps ranks fetch
/// slices and send back their results.
class CollectiveOperation final : public Operation {
 public:
  /// `output` may be `input`. An all-gather has none, and fills `parts`.
  CollectiveOperation(const wire::Collective& collective, std::span<const std::byte> input,
                      std::span<std::byte> output)
      : Operation(Ordering::exclusive), collective_(collective), input_(input), output_(output) {}

  [[nodiscard]] std::vector<wire::Bytes>& parts() { return parts_; }

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  void store(const wire::SliceResult& result);
  void end(std::size_t parts);

  wire::Collective collective_;
  std::span<const std::byte> input_;
  std::span<std::byte> output_;
  std::vector<wire::Bytes> parts_;
  wire::PsIndex ps_done_ = 0;
};

}  // namespace shardwell::client
