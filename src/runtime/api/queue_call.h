#pragma once

#include <string_view>

#include "runtime/engine/rank_runtime.h"
#include "wire/queue_messages.h"

namespace shardwell::runtime {

/// Makes a call on a record queue, and waits. Every outcome but done and closed is thrown.
/// `if_stuck` ends the message for a deadlock.
wire::QueueAnswer call_queue(RankRuntime& node, wire::QueueCall call,
                             std::string_view if_stuck = {});

}  // namespace shardwell::runtime
