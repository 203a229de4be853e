#pragma once

#include <vector>

namespace shardwell::emulator {

/// The machine's number for each GPU that this process sees.
[[nodiscard]] const std::vector<int>& visible_gpus();

}  // namespace shardwell::emulator
