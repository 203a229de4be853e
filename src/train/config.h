#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/training_data.h"
#include "device/blas.h"
#include "shardwell/optimizer.h"
#include "shardwell/table.h"
#include "train/model/architecture.h"

// The options of `shardwell train`.

namespace shardwell::train {

enum class Decay : std::uint8_t { constant, step, cosine };

struct OptimizerChoice {
  Optimizer optimizer;
  bool lr_is_given = false;
  bool momentum_is_given = false;
};

/// The given flags that affect what a job learns, by name.
using TrainingFlags = std::map<std::string, std::string>;

/// What `shardwell train` was asked for, checked for range. docs/train.md explains each choice.
struct TrainConfig {
  data::DataOptions data;
  std::optional<std::filesystem::path> out;
  std::optional<std::filesystem::path>
      init_model;  ///< A checkpoint to start from is the job's option.

  ModelKind model = ModelKind::mlp;
  std::vector<std::size_t> hidden;
  std::size_t embedding_dim = 0;
  std::optional<double> dropout;
  device::Precision precision = device::Precision::float32;  ///< Of the products on a GPU.

  OptimizerChoice optimizer;
  Decay decay = Decay::constant;
  std::uint64_t decay_epochs = 0;
  double decay_factor = 0;
  std::uint64_t warmup_steps = 0;

  OptimizerChoice table_optimizer;
  std::uint32_t admit_after = 1;
  std::uint32_t evict_after = 0;
  bool evict_when_full = false;
  Storage table_storage = Storage::float32;

  std::optional<double> resample;
  std::optional<std::string> class_weight;
  std::optional<double> threshold;

  std::optional<std::uint64_t> batch;
  std::optional<std::uint64_t> epochs;
  std::optional<std::uint64_t> steps_per_epoch;
  std::optional<std::uint64_t> validation_steps;
  std::optional<std::uint64_t> patience;
  std::optional<std::string> monitor;
  std::uint64_t seed = 0;

  TrainingFlags recipe;
  /// Whether the job is on standing servers, and has no name that would tell it from another.
  bool is_unnamed = false;
};

}  // namespace shardwell::train
