#pragma once

#include <string>
#include <vector>

#include "data/formats/schema.h"

// Guesses what one column holds, from its name and a sample of its cells.

namespace shardwell::data {

/// Trimmed, and in the file's order.
using Cells = std::vector<std::string>;

/// `labels` are those of the same rows.
[[nodiscard]] ColumnKind guess_kind(const std::string& name, const Cells& cells, char decimal,
                                    const Cells& labels);

/// Sets the origin and the order of dates that suit the column's kind. False if its dates can all
/// be read in two ways, and the column has no order yet.
[[nodiscard]] bool fit_column(Column& column, const Cells& cells, char decimal);

/// Whether this cell says something about its column that an empty one, or 03/04/2024, would not.
[[nodiscard]] bool is_telling(std::string_view cell);

[[nodiscard]] bool hardly_repeats(const Cells& cells);

}  // namespace shardwell::data
