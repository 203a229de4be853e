#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The columns of the training data.

namespace shardwell::data {

enum class FileFormat : std::uint8_t { table, libsvm, idx };

/// A `code` is both a number and a category. docs/model.md says what each kind gives a model.
enum class ColumnKind : std::uint8_t {
  number,
  category,
  label,
  weight,
  ignored,
  code,
  time,
  list,
  text
};

/// How to read a date such as 03/04/2024.
enum class DateOrder : std::uint8_t { unknown, day_first, month_first };

inline constexpr std::size_t kMaxColumns = std::size_t{1} << 16U;

struct Column {
  std::string name;  ///< Empty without a header.
  ColumnKind kind = ColumnKind::ignored;
  double origin = 0;  ///< Subtracted from each number before it is rounded to float.
  DateOrder date_order = DateOrder::unknown;

  [[nodiscard]] std::size_t numbers() const {
    return kind == ColumnKind::number || kind == ColumnKind::code || kind == ColumnKind::time ? 1
                                                                                              : 0;
  }
  /// Its fields that hold exactly one id.
  [[nodiscard]] std::size_t ids() const {
    return kind == ColumnKind::time                                   ? 3
           : kind == ColumnKind::category || kind == ColumnKind::code ? 1
                                                                      : 0;
  }
  [[nodiscard]] std::size_t bags() const { return kind >= ColumnKind::list ? 1 : 0; }
  [[nodiscard]] std::size_t inputs() const { return numbers() + ids() + bags() > 0 ? 1 : 0; }
};

/// What the training data's columns are. Every other file is read against it.
struct Schema {
  FileFormat format = FileFormat::table;
  std::vector<Column> columns{};  ///< In LIBSVM none, or a weight if the labels have one.
  char separator = ',';           ///< These three are what other files are expected to have.
  char decimal = '.';
  bool takes_quotes = true;

  /// Sums one of a column's counts, such as `&Column::ids`.
  [[nodiscard]] std::size_t total(std::size_t (Column::*part)() const) const {
    std::size_t sum = 0;
    for (const Column& column : columns) sum += (column.*part)();
    return sum;
  }
  [[nodiscard]] std::size_t count(ColumnKind kind) const {
    return static_cast<std::size_t>(std::ranges::count(columns, kind, &Column::kind));
  }
  [[nodiscard]] bool has_names() const {
    return std::ranges::any_of(columns, [](const Column& column) { return !column.name.empty(); });
  }
};

/// The user's flags about how files are written. The rest is inferred.
struct TextOptions {
  std::optional<char> separator;
  std::optional<char> decimal;
  std::optional<bool> header;
  std::optional<bool> quotes;
  DateOrder date_order = DateOrder::unknown;
  std::string encoding;  ///< Empty for UTF-8.
};

/// One of the user's flags about columns.
struct ColumnChoice {
  std::string flag;
  ColumnKind kind;
  std::string columns;  ///< Names, positions from 1 and ranges.
};

/// Of several for one column, the last wins.
using ColumnChoices = std::vector<ColumnChoice>;

}  // namespace shardwell::data
