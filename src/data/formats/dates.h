#pragma once

#include <optional>
#include <string_view>

#include "data/formats/schema.h"

namespace shardwell::data {

/// A time as it is written, without regard to its zone. A time of day alone is on 1 January 1970.
struct Time {
  double seconds = 0;    ///< Since 1970.
  unsigned weekday = 0;  ///< From 1, which is Monday.
  unsigned month = 0;    ///< From 1.
  unsigned hour = 0;
};

/// Reads the spellings that docs/data.md lists. Under an unknown order it returns nothing for a
/// date that could be read both ways.
[[nodiscard]] std::optional<Time> parse_time(std::string_view cell, DateOrder order);

/// Whether it is one under some order of day and month.
[[nodiscard]] bool is_time(std::string_view cell);

}  // namespace shardwell::data
