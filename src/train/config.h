#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "shardwell/optimizer.h"

namespace shardwell::train {

enum class Decay : std::uint8_t { constant, step, cosine };

struct OptimizerChoice {
  Optimizer optimizer;
  bool lr_is_given = false;
  bool momentum_is_given = false;
};

/// What `shardwell train` was asked for, checked for range. docs/train.md explains each choice.
struct Config {
  std::filesystem::path data;
  std::optional<std::filesystem::path> out;

  std::vector<std::size_t> hidden;
  double dropout = 0;

  OptimizerChoice optimizer;
  Decay decay = Decay::constant;
  std::uint64_t decay_epochs = 0;
  double decay_factor = 0;
  std::uint64_t warmup_steps = 0;

  std::optional<std::uint64_t> batch;
  std::uint64_t epochs = 0;
  std::optional<std::uint64_t> steps_per_epoch;
  std::uint64_t seed = 0;
};

}  // namespace shardwell::train
