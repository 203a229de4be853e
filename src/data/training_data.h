#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/cache/parse_cache_dir.h"
#include "data/dataset.h"
#include "data/features/classes.h"
#include "data/features/feature_encoding.h"

// Loads a job's data: the entry point of this module.

namespace shardwell::data {

/// The user's flags about the data.
struct DataOptions {
  std::vector<std::filesystem::path> train;
  std::vector<std::filesystem::path> validation;
  double validation_split = 0;
  /// The share to hold out if there is no other validation data. Unset: one that suits the size.
  std::optional<double> default_split = 0;
  TextOptions text;
  ColumnChoices columns;
  TaskChoice task = TaskChoice::automatic;
  std::optional<std::string> positive;
  std::optional<std::filesystem::path> cache;
  bool skips_bad_rows = false;
};

/// The workers that load data together.
struct LoaderGroup {
  std::uint64_t token = 0;  ///< Random, and the same for all.
  std::function<void()> barrier;
};

/// A job's training and validation data, and how it is encoded.
struct TrainingData {
  /// Keeps the parsed files, where they cannot be removed earlier.
  std::unique_ptr<ParseCacheDir> cache_dir;
  FeatureEncoding encoding;
  std::shared_ptr<Dataset> train{};
  std::shared_ptr<Dataset> validation{};           ///< May be null.
  std::vector<std::shared_ptr<Dataset>> wholes{};  ///< The same, before any split.
  double default_split = 0;                        ///< The share that was held out by default.
};

/// Collective. Every worker gets the same, or throws the same input error. Given a `known`
/// encoding, the data is read by that, and nothing is learnt from it.
[[nodiscard]] TrainingData load_training_data(const DataOptions& choices, std::uint64_t seed,
                                              const LoaderGroup& group, const Logger& logger,
                                              const FeatureEncoding* known = nullptr);

}  // namespace shardwell::data
