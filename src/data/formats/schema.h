#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The columns of the training data.

namespace shardwell::data {

enum class FileFormat : std::uint8_t { csv, libsvm, idx };

enum class ColumnKind : std::uint8_t { number, category, label, weight, ignored };

struct Column {
  std::string name;  ///< Empty without a header.
  ColumnKind kind = ColumnKind::ignored;
  double origin = 0;  ///< Subtracted from each number before it is rounded to float.
};

/// What the training data's columns are. Every other file is read against it.
struct Schema {
  FileFormat format = FileFormat::csv;
  std::vector<Column> columns{};  ///< None in LIBSVM.
  char separator = ',';           ///< These two are what a lone line is expected to have.
  char decimal = '.';

  [[nodiscard]] std::size_t count(ColumnKind kind) const {
    return static_cast<std::size_t>(std::ranges::count(columns, kind, &Column::kind));
  }
  [[nodiscard]] bool has_names() const {
    return std::ranges::any_of(columns, [](const Column& column) { return !column.name.empty(); });
  }
};

/// The user's flags about the CSV dialect. The rest is inferred.
struct CsvOptions {
  std::optional<char> separator;
  std::optional<char> decimal;
  std::optional<bool> header;
  std::optional<bool> quotes;
};

/// The user's flags about columns, as lists of names, positions from 1 and ranges.
struct ColumnOptions {
  std::optional<std::string> label;
  std::optional<std::string> weight;
  std::vector<std::string> categorical;
  std::vector<std::string> numeric;
  std::vector<std::string> ignored;
};

}  // namespace shardwell::data
