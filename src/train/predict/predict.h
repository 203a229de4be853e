#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "data/formats/schema.h"

namespace shardwell::train {

/// What `shardwell predict` was asked for.
struct PredictConfig {
  std::filesystem::path model;
  std::vector<std::filesystem::path> data;  ///< Without any, lines come from standard input.
  data::TextOptions csv;
  std::optional<double> threshold;
};

/// Writes a line for each row to standard output. If rows of a file were bad, it then throws an
/// input error that says how many.
void predict(const PredictConfig& config);

}  // namespace shardwell::train
