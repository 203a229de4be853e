#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/classes.h"
#include "data/dataset.h"
#include "data/encoding.h"
#include "data/workshop.h"

// Loads a job's data: the entry point of this module.

namespace shardwell::data {

/// The user's flags about the data.
struct DataChoices {
  std::vector<std::filesystem::path> train;
  std::vector<std::filesystem::path> validation;
  double validation_split = 0;
  /// The share to hold out if there is no other validation data. Unset: one that suits the size.
  std::optional<double> default_split = 0;
  CsvChoices csv;
  ColumnChoices columns;
  TaskChoice task = TaskChoice::automatic;
  std::optional<std::string> positive;
  std::optional<std::filesystem::path> cache;
  bool skips_bad_rows = false;
};

/// The workers that load data together.
struct Team {
  std::uint64_t token = 0;  ///< Random, and the same for all.
  std::function<void()> barrier;
};

/// A job's training and validation data, and how it is encoded.
struct Corpus {
  /// Keeps the parsed files, where they cannot be removed earlier.
  std::unique_ptr<Workshop> workshop;
  Encoding encoding;
  std::shared_ptr<Dataset> train{};
  std::shared_ptr<Dataset> validation{};           ///< May be null.
  std::vector<std::shared_ptr<Dataset>> wholes{};  ///< The same, before any split.
  double default_split = 0;                        ///< The share that was held out by default.
};

/// Collective. Every worker gets the same, or throws the same input error. Given a `known`
/// encoding, the data is read by that, and nothing is learnt from it.
[[nodiscard]] Corpus load_corpus(const DataChoices& choices, std::uint64_t seed, const Team& team,
                                 const Narrator& say, const Encoding* known = nullptr);

}  // namespace shardwell::data
