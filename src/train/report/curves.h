#pragma once

#include <span>
#include <string>

#include "train/run_state.h"

namespace shardwell::train {

/// An SVG image with a chart for each metric that is no count. There is at least one epoch.
[[nodiscard]] std::string draw_curves(std::span<const RunState::Epoch> epochs);

}  // namespace shardwell::train
