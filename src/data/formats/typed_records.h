#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/io/line_reader.h"

// Reads Parquet, Feather and JSON lines with Arrow. Their values become the cells that CSV would
// have, so that one table gives one model in any format: a list becomes `a|b|c`, a date ISO 8601.

namespace shardwell::data {

/// How a field is needed. One that is wanted as a `number` still comes as text if it is that.
enum class FieldUse : std::uint8_t { none, text, number };

struct TypedHeader {
  std::vector<std::string> names;  ///< Those of the file's partition come first.
  std::uint64_t row_groups = 0;    ///< Of Parquet.
};

/// JSON has the names that the first objects in `lines` use.
[[nodiscard]] TypedHeader read_typed_header(const DataFile& file, LineReader lines);

/// Reads JSON from `lines`, and the other formats from the file, Parquet only these row groups.
/// Throws an input error for a field in use whose type cannot be learnt from.
[[nodiscard]] std::unique_ptr<RecordReader> open_typed_records(
    const DataFile& file, const std::vector<std::string>& names, std::vector<FieldUse> uses,
    LineReader lines, std::uint64_t end_group = kNoEnd);

}  // namespace shardwell::data
