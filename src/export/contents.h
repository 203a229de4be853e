#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shardwell/reader.h"

// What is exported from a checkpoint, under the names that its program's user has given.

namespace shardwell::exporting {

struct ExportedTensor {
  std::string name;
  std::vector<std::uint64_t> shape;
  std::uint64_t size = 1;               ///< In elements.
  std::optional<std::string> variable;  ///< Without one, it lies in `Contents::values`.
  std::uint64_t first = 0;              ///< The place of its first element there.
};

struct ExportedTable {
  std::string name;
  std::string variable;
  std::size_t width = 0;
};

struct Contents {
  std::vector<ExportedTensor> tensors;
  std::vector<ExportedTable> tables;
  std::span<const std::byte> values;  ///< float32, among the program's bytes.
};

/// Names are UTF-8. Throws an input error if the program's list of names does not fit.
[[nodiscard]] Contents contents_of(const CheckpointReader& checkpoint);

/// With %XX for each byte that is not safe in the name of a file.
[[nodiscard]] std::string escaped(std::string_view name);

}  // namespace shardwell::exporting
