#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include "data/dataset.h"

namespace shardwell::data {

/// The images and labels of a folder such as MNIST's.
struct IdxFolder {
  std::unique_ptr<Dataset> train;
  std::unique_ptr<Dataset> validation;  ///< Null if the folder has no test pair.
  std::size_t features = 0;
  std::size_t classes = 0;
  float divisor = 1;  ///< Of the values in the files: 255 for bytes.
};

/// Reads the pair `train-images-idx3-ubyte` and `train-labels-idx1-ubyte`, and the pair with `t10k`
/// or `test` for `train`. Names may have a prefix, dots for dashes, and `.gz`.
[[nodiscard]] IdxFolder read_idx_folder(const std::filesystem::path& folder);

}  // namespace shardwell::data
