#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "data/io/unicode.h"

// What the text of one cell means. docs/data.md states these rules, and docs/model.md the hash.

namespace shardwell::data {

inline constexpr auto is_blank = [](char c) { return c == ' ' || c == '\t'; };

/// Without the blanks around it, and without single quotes or a spreadsheet's `="..."`. The
/// functions below take cells that have been through this one.
[[nodiscard]] std::string_view trimmed(std::string_view cell);

[[nodiscard]] bool is_missing(std::string_view cell);

/// Takes signs, exponents, groups of thousands, currency signs and percentages. `decimal` is '.' or
/// ',', and settles a cell such as "1,234" that could have either.
[[nodiscard]] std::optional<double> parse_number(std::string_view cell, char decimal);

/// The same for a number with at most a sign and an exponent, as most are. It is faster, since it
/// passes no optional through memory. False for any other cell, trimmed or not.
[[nodiscard]] bool parse_plain_number(std::string_view cell, char decimal, double& value);

[[nodiscard]] inline bool is_number(std::string_view cell) {
  return !is_missing(cell) && parse_number(cell, '.').has_value();
}

/// The id of a cell in the model's field of this number. It trims the cell itself.
[[nodiscard]] std::uint64_t category_id(std::string_view field, std::uint64_t column);

/// Append the ids of a list `a|b|c`, and of the words of a text.
void append_items(std::string_view cell, std::uint64_t field, std::vector<std::uint64_t>& ids);
void append_words(std::string_view cell, std::uint64_t field, std::vector<std::uint64_t>& ids);

}  // namespace shardwell::data
