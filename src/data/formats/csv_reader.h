#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "data/formats/csv_sample.h"
#include "data/formats/csv_splitter.h"
#include "data/formats/row.h"
#include "data/formats/schema.h"

// Parses the rows of a CSV file.

namespace shardwell::data {

/// Maps a schema's columns to the fields of one file.
struct CsvLayout {
  CsvDialect dialect;
  std::vector<std::size_t> numbers{};
  std::vector<double> origins{};  ///< By field.
  std::vector<std::size_t> categories{};
  std::optional<std::size_t> label{};
  std::optional<std::size_t> weight{};

  /// `column 3 ("age")`
  [[nodiscard]] std::string describe_field(std::size_t field) const;
};

/// Matches columns by name where both sides have a header, else by position. Without `labelled`
/// the label and the weight are not read, and need not be there. Throws a `BadRow` if it cannot.
[[nodiscard]] CsvLayout match_columns(const Schema& schema, CsvDialect dialect, bool labelled);

class CsvReader final : public RowReader {
 public:
  /// Both outlive the reader.
  CsvReader(TextWindow& window, const CsvLayout& layout)
      : layout_(layout), splitter_(window, layout.dialect.separator, layout.dialect.takes_quotes) {}

  bool next(Row& row) override;
  [[nodiscard]] std::uint64_t line() const override { return splitter_.position().line; }

 private:
  [[nodiscard]] bool is_row();
  void check_width() const;
  [[nodiscard]] float number(std::size_t field) const;
  void read_numbers(std::span<float> numbers) const;
  [[noreturn]] void refuse(std::size_t field, std::string what) const;

  const CsvLayout& layout_;
  CsvSplitter splitter_;
};

}  // namespace shardwell::data
