#pragma once

#include <vector>

#include "client/client_state.h"
#include "client/variable.h"
#include "kernels/cpu/kernels.h"

namespace shardwell::client {

/// Handles what the ps ranks send outside of any operation: their fetches of staged gradients, and
/// their previews of new weights. Both come while the program computes.
class PsRequestHandler {
 public:
  PsRequestHandler(ClientState& state, DeclaredVariables& variables)
      : state_(state), variables_(variables) {}

  void receive(wire::PsIndex ps, const wire::Reply::Body& request);

 private:
  void send_own(wire::PsIndex ps, const wire::FetchChunk& fetch);
  void send_sum(wire::PsIndex ps, const wire::FetchChunk& fetch);
  void store_preview(wire::PsIndex ps, const wire::PullChunk& chunk);

  ClientState& state_;
  DeclaredVariables& variables_;
  std::vector<kernels::Source> sources_;
  std::vector<float> sum_;
};

}  // namespace shardwell::client
