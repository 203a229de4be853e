#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "data/formats/csv_dialect.h"
#include "data/formats/typed_records.h"

// Turns the records of a table into rows.

namespace shardwell::data {

/// Maps a schema's columns to the fields of one file.
struct TableLayout {
  Dialect dialect;
  std::vector<std::pair<std::size_t, Column>> inputs{};  ///< With their fields. Bags come last.
  std::optional<std::size_t> label{};
  std::optional<std::size_t> weight{};

  [[nodiscard]] std::vector<FieldUse> uses() const;
  /// Throws a `BadRow` for a record of another width, or a cell that is not of its column's kind.
  void parse(const Record& record, Row& row) const;
};

/// Names that differ only in case, and in spaces, dashes and underscores, are the same.
[[nodiscard]] std::string loosely(const std::string& name);

/// Matches columns by name where both sides have a header, else by position. Without `labelled`
/// the label and the weight are not read, and need not be there. Throws a `BadRow` if it cannot.
[[nodiscard]] TableLayout match_columns(const Schema& schema, Dialect dialect, bool labelled,
                                        DateOrder date_order = DateOrder::unknown);

/// Files that were joined with cat repeat their header, perhaps with a byte-order mark before it.
[[nodiscard]] bool repeats_header(const Record& record, const Dialect& dialect);
[[nodiscard]] bool has_no_values(const Record& record);

/// The layout outlives the reader. With a label, it passes over records that have no values.
[[nodiscard]] std::unique_ptr<RowReader> read_table(std::unique_ptr<RecordReader> records,
                                                    const TableLayout& layout);

}  // namespace shardwell::data
