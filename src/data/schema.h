#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardwell::data {

enum class Format : std::uint8_t { csv, libsvm, idx };

enum class Kind : std::uint8_t { number, category, label, weight, ignored };

struct Column {
  std::string name;  ///< Empty without a header.
  Kind kind = Kind::ignored;
  double origin = 0;  ///< Is taken from numbers whose differences a float would lose.
};

/// What the training data's columns are. Every other file is read against it.
struct Schema {
  Format format = Format::csv;
  std::vector<Column> columns{};  ///< None in LIBSVM.
  char separator = ',';           ///< These two are what a lone line is expected to have.
  char decimal = '.';

  [[nodiscard]] std::size_t count(Kind kind) const {
    return static_cast<std::size_t>(std::ranges::count(columns, kind, &Column::kind));
  }
  [[nodiscard]] bool has_names() const {
    return std::ranges::any_of(columns, [](const Column& column) { return !column.name.empty(); });
  }
};

/// What the user said of how CSV files are written. The rest is worked out.
struct CsvChoices {
  std::optional<char> separator;
  std::optional<char> decimal;
  std::optional<bool> header;
  std::optional<bool> quotes;
};

/// What the user said of the columns, as lists of names, positions from 1 and ranges.
struct ColumnChoices {
  std::optional<std::string> label;
  std::optional<std::string> weight;
  std::vector<std::string> categorical;
  std::vector<std::string> numeric;
  std::vector<std::string> ignored;
};

}  // namespace shardwell::data
