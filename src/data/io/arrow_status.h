#pragma once

#include <arrow/result.h>

#include "data/io/data_files.h"

namespace shardwell::data {

/// Turns Arrow's failure into an input error that names the file.
inline void check(const arrow::Status& status, const std::filesystem::path& path) {
  if (!status.ok()) bad_input(path, "it is damaged, or cannot be read: " + status.message());
}

template <class T>
[[nodiscard]] T checked(arrow::Result<T> result, const std::filesystem::path& path) {
  check(result.status(), path);
  return std::move(result).ValueUnsafe();
}

}  // namespace shardwell::data
