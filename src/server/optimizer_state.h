#pragma once

#include "server/variables.h"
#include "wire/messages.h"

namespace shardwell::server {

/// Reads or replaces the optimizer's state for a chunk of a tensor, and returns the answer.
[[nodiscard]] wire::Reply::Body swap_state(ServedVariable& variable,
                                           const wire::AccessOptimizerState& swap);

}  // namespace shardwell::server
