#pragma once

#include <string>
#include <vector>

#include "data/formats/schema.h"
#include "data/io/line_reader.h"

// Infers a CSV file's dialect from its first lines.

namespace shardwell::data {

/// How one file's table is written. Formats with types have only a header.
struct Dialect {
  char separator = ',';
  std::vector<std::string> header{};  ///< Empty if it has none.
  std::size_t columns = 0;
  std::size_t fields = 0;        ///< In a row. Those after the columns are empty.
  std::vector<char> decimals{};  ///< By field.
  TextPosition data{};           ///< Where the rows begin.
  std::uint64_t title_lines = 0;
  bool takes_quotes = true;
  bool has_quotes = false;

  /// `column 3 ("age")`
  [[nodiscard]] std::string describe_field(std::size_t field) const;
};

/// A file's first lines, from which its format is inferred.
struct FileHead {
  std::string text;  ///< Its lines have the offsets that they have in the file.
  TextPosition begin;
  std::uint64_t lines = 0;
};

[[nodiscard]] FileHead read_head(const DataFile& file, std::size_t bytes);

/// The column names or schema that a file is expected to match.
struct ExpectedColumns {
  std::vector<std::string> names;  ///< That a header would have.
  const Schema* schema = nullptr;  ///< Null while that is being worked out.
};

/// Throws a `BadRow` if numbers can be read in two ways.
[[nodiscard]] Dialect infer_dialect(const FileHead& head, const TextOptions& choices,
                                    const ExpectedColumns& expected);

}  // namespace shardwell::data
