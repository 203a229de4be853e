#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// A parsed row, and the interface of the readers that produce one.

namespace shardwell::data {

inline constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();
/// Leaves room in a float for the difference of two.
inline constexpr double kLargestNumber = 1e38;

/// A place in a file. In Parquet the offset counts row groups, and the line rows.
struct TextPosition {
  std::uint64_t offset = 0;
  std::uint64_t line = 1;
};

/// One sample, parsed and not yet scaled.
struct Row {
  std::string_view label;  ///< Lasts until the next row is read.
  std::uint64_t line = 0;
  double weight = 1;
  std::vector<float> numbers;  ///< Each less its column's origin.
  std::vector<std::uint64_t>
      ids;  ///< Those of the fields that have one, and then those of the bags.
  std::vector<std::uint32_t> bag_sizes;
  std::vector<double> values;  ///< Of the ids, in LIBSVM, which has no origins.
};

/// Thrown for a row that cannot be read.
struct BadRow {
  std::uint64_t line = 0;
  std::string where;  ///< Such as `column 3 ("age")`, or empty.
  std::string what;
  bool can_be_skipped = true;

  /// `line 7, column 3 ("age"): ...`
  [[nodiscard]] std::string describe() const { return describe("line " + std::to_string(line)); }
  [[nodiscard]] std::string describe(const std::string& place) const {
    return place + (where.empty() ? "" : ", ") + where + ": " + what;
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

/// Reads a part of a file in order. `Item` is what a row becomes.
template <class Item>
class Reader {
 public:
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  virtual ~Reader() = default;

  /// Reads the next row, past any blank lines. False if there is none. After a `BadRow` that can be
  /// skipped, the next call reads the row after it.
  virtual bool next(Item& item) = 0;

  /// Where the part ends, once `next` has returned false.
  [[nodiscard]] virtual TextPosition end() const = 0;
  [[nodiscard]] virtual ParseWarnings warnings() const { return {}; }
};

/// One row of a table, which lasts until the next is read.
struct Record {
  /// A null view stands for the field's element of `numbers`, where a file has types.
  std::span<const std::string_view> cells;
  std::span<const double> numbers{};
  TextPosition begin{};
  TextPosition end{};
};

using RecordReader = Reader<Record>;
using RowReader = Reader<Row>;

}  // namespace shardwell::data
