#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/csv_reader.h"
#include "data/formats/schema.h"
#include "data/io/text_files.h"

// Opens text files for reading against a schema.

namespace shardwell::data {

/// Receives messages for the user, a line at a time.
using Logger = std::function<void(std::string_view line)>;

/// A file, and all that it takes to read its rows against a schema.
struct TextSource {
  TextFile file;
  std::optional<CsvLayout> csv;  ///< Unset for LIBSVM.

  [[nodiscard]] TextPosition first_row() const { return csv ? csv->dialect.data : TextPosition{}; }
  /// The source and the window outlive the reader.
  [[nodiscard]] std::unique_ptr<RowReader> reader(TextWindow& window) const;
  [[nodiscard]] char label_decimal() const;
  /// `column 15 ("income")`
  [[nodiscard]] std::string describe_label() const;
};

/// Sums the parse warnings of many files, and logs the first of each kind.
class ParseWarningReport {
 public:
  /// `first_line` is added to the warnings' line numbers.
  void add(const TextFile& file, const ParseWarnings& warnings, std::uint64_t first_line = 0);
  void tell(const Logger& logger) const;

 private:
  std::array<std::pair<std::uint64_t, std::string>, 3> kinds_;  // A count, and the first place.
};

/// Works out the format and the columns from the first of the training files that is not small.
[[nodiscard]] Schema infer_schema(std::span<const TextFile> files, const CsvOptions& csv,
                                  const ColumnOptions& columns, const Logger& logger);

/// Works out how each file is written, and leaves out empty ones. `labelled` is as for
/// `match_columns`.
[[nodiscard]] std::vector<TextSource> open_sources(std::span<const TextFile> files,
                                                   const Schema& schema, const CsvOptions& csv,
                                                   bool labelled, const Logger& logger);

}  // namespace shardwell::data
