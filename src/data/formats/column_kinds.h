#pragma once

#include <string>
#include <vector>

#include "data/formats/source.h"

// Gives each column of a table its kind: from the user's flags, and else from a sample of its rows.

namespace shardwell::data {

/// The names that make a column the label when the user names none.
[[nodiscard]] std::vector<std::string> label_names();

/// Throws a usage error for choices that do not fit the source. Its layout needs only a dialect.
[[nodiscard]] InferredSchema infer_columns(const Source& source, bool is_only_file,
                                           const ColumnChoices& choices, DateOrder date_order);

}  // namespace shardwell::data
