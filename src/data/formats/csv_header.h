#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/formats/cells.h"
#include "data/formats/csv_dialect.h"

// Finds the title, the header and the first row of a CSV file.

namespace shardwell::data {

/// A record that is not blank.
struct HeadRecord {
  std::vector<std::string> cells;
  TextPosition begin;
  TextPosition end;
  bool is_broken = false;

  [[nodiscard]] std::size_t filled() const {
    return cells.size() - static_cast<std::size_t>(std::ranges::count(cells, ""));
  }
  [[nodiscard]] std::size_t width() const {
    std::size_t width = cells.size();
    while (width > 0 && cells[width - 1].empty()) --width;
    return width;
  }
  [[nodiscard]] bool has_numbers() const { return std::ranges::any_of(cells, is_number); }
};

using HeadRecords = std::span<const HeadRecord>;

/// Tells titles, the header and rows apart at the start of a file whose `dialect.fields` is known.
/// Sets the header and where the data begins, and returns the records from there on.
[[nodiscard]] HeadRecords find_data(HeadRecords records, std::optional<bool> has_header,
                                    const ExpectedColumns& expected, Dialect& dialect);

}  // namespace shardwell::data
