#pragma once

#include <filesystem>
#include <memory>

#include "data/dataset.h"
#include "data/features/feature_encoding.h"

namespace shardwell::data {

/// The images and labels of a folder such as MNIST's.
struct IdxFolder {
  std::unique_ptr<Dataset> train;
  std::unique_ptr<Dataset> validation;  ///< Null if the folder has no test pair.
  FeatureEncoding encoding;
};

/// Whether this is a folder with IDX files in it, going by their names.
[[nodiscard]] bool holds_idx_files(const std::filesystem::path& path);

/// Reads the pair `train-images-idx3-ubyte` and `train-labels-idx1-ubyte`, and the pair with `t10k`
/// or `test` for `train`. Names may have a prefix, dots for dashes, and `.gz`.
[[nodiscard]] IdxFolder read_idx_folder(const std::filesystem::path& folder);

/// The folder's test images or, without any, its training images.
[[nodiscard]] std::filesystem::path images_to_predict(const std::filesystem::path& folder);

}  // namespace shardwell::data
