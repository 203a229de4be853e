#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/formats/table_reader.h"

// Opens files for reading against a schema.

namespace shardwell::data {

/// Receives messages for the user, a line at a time.
using Logger = std::function<void(std::string_view line)>;

/// A file, and all that it takes to read its rows against a schema.
struct Source {
  DataFile file;
  std::optional<TableLayout> table{};  ///< Unset for LIBSVM.
  bool has_weights = false;            ///< In LIBSVM.
  std::uint64_t row_groups = 0;        ///< In Parquet.

  [[nodiscard]] TextPosition first_row() const {
    return table ? table->dialect.data : TextPosition{};
  }
  /// The rows that begin before the offset `end`. The source outlives the reader.
  [[nodiscard]] std::unique_ptr<RowReader> rows(TextPosition begin,
                                                std::uint64_t end = kNoEnd) const;
  [[nodiscard]] std::unique_ptr<RecordReader> records(std::vector<FieldUse> uses,
                                                      TextPosition begin,
                                                      std::uint64_t end = kNoEnd) const;
  /// `column 15 ("income")`
  [[nodiscard]] std::string describe_label() const;
};

/// Sums the parse warnings of many files, and logs the first of each kind.
class ParseWarningReport {
 public:
  /// `first_line` is added to the warnings' line numbers.
  void add(const DataFile& file, const ParseWarnings& warnings, std::uint64_t first_line = 0);
  void tell(const Logger& logger) const;

 private:
  std::array<std::pair<std::uint64_t, std::string>, 3> kinds_;  // A count, and the first place.
};

struct InferredSchema {
  Schema schema;
  std::vector<std::string> lines{};  ///< That tell the user what was decided.
  /// Category columns whose first values hardly repeat. Only all rows can tell if the others do.
  std::vector<std::size_t> maybe_unique{};
};

/// Works out the format and the columns from the first of the training files that is not small.
[[nodiscard]] InferredSchema infer_schema(std::span<const DataFile> files, const TextOptions& text,
                                          const ColumnChoices& columns);

/// Works out how each file is written, and leaves out empty ones. `labelled` is as for
/// `match_columns`.
[[nodiscard]] std::vector<Source> open_sources(std::span<const DataFile> files,
                                               const Schema& schema, const TextOptions& text,
                                               bool labelled, const Logger& logger);

}  // namespace shardwell::data
