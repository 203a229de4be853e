#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

// A parsed row, and the interface of the readers that produce one.

namespace shardwell::data {

inline constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();
/// Leaves room in a float for the difference of two.
inline constexpr double kLargestNumber = 1e38;

/// One sample, parsed and not yet scaled.
struct Row {
  std::string_view label;  ///< Lasts until the next row is read.
  double weight = 1;
  std::vector<float> numbers;  ///< Each less its column's origin.
  std::vector<std::uint64_t> ids;
  std::vector<double> values;  ///< Of the ids, in LIBSVM, which has no origins.
};

/// Thrown for a row that cannot be read.
struct BadRow {
  std::uint64_t line = 0;
  std::string where;  ///< Such as `column 3 ("age")`, or empty.
  std::string what;
  bool can_be_skipped = true;

  /// `line 7, column 3 ("age"): ...`
  [[nodiscard]] std::string describe() const {
    return "line " + std::to_string(line) + (where.empty() ? "" : ", ") + where + ": " + what;
  }
};

/// Counts of lines that are not errors, but that change the number of rows, so the user should hear
/// of them.
struct ParseWarnings {
  struct Count {
    std::uint64_t count = 0;
    std::uint64_t first_line = 0;

    void add(std::uint64_t line) {
      if (count++ == 0) first_line = line;
    }
  };

  Count empty_rows;
  Count repeated_headers;
  Count long_rows;
};

/// Parses the rows of a file, which it reads through a `TextWindow`.
class RowReader {
 public:
  RowReader() = default;
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;
  virtual ~RowReader() = default;

  /// Reads the next row, past any blank ones. False if the window has none. After a `BadRow` that
  /// can be skipped, the next call reads the row after it.
  virtual bool next(Row& row) = 0;

  /// The line on which the last row began.
  [[nodiscard]] virtual std::uint64_t line() const = 0;

  [[nodiscard]] const ParseWarnings& warnings() const { return warnings_; }

 protected:
  ParseWarnings warnings_;
};

}  // namespace shardwell::data
