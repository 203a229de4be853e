#include "data/formats/libsvm_reader.h"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "data/formats/cells.h"

namespace shardwell::data {
namespace {

/// Reads `index:value` at `at`, and returns its end, or null.
const char* take_entry(const char* at, const char* end, Row& row) {
  std::uint64_t index = 0;
  const auto [colon, bad_index] = std::from_chars(at, end, index);
  if (bad_index != std::errc() || end - colon < 2 || *colon != ':') return nullptr;
  double value = 1;
  at = colon + 2;
  if (colon[1] != '1' || (at != end && !is_blank(*at))) {
    const auto [stop, error] =
        fast_float::from_chars(colon + (colon[1] == '+' ? 2 : 1), end, value);
    at = stop;
    if (error == std::errc::invalid_argument || !(std::abs(value) <= kLargestNumber) ||
        (at != end && !is_blank(*at)))
      return nullptr;
  }
  if (value != 0) {
    row.ids.push_back(index);
    row.values.push_back(value);
  }
  return at;
}

}  // namespace

bool looks_like_libsvm(std::string_view text) {
  TextWindow window(text.substr(0, std::size_t{1} << 18U));
  LibsvmReader reader(window);
  Row row;
  int balance = 0;
  for (int tried = 0; tried < 100; ++tried) {
    try {
      if (!reader.next(row)) break;
      const bool is_csv = row.label.find_first_of(";|") != std::string_view::npos ||
                          (row.ids.empty() && row.label.find(',') != std::string_view::npos);
      balance += is_csv ? -1 : row.ids.empty() ? 0 : 1;
    } catch (const BadRow& bad) {
      balance += bad.where == "column 1" && !row.ids.empty() ? 1 : -1;  // Several labels.
    }
  }
  return balance > 0;
}

bool LibsvmReader::next(Row& row) {
  std::string_view text;
  do {
    if (!window_.has_row()) return false;
    line_ = window_.position().line;
    text = window_.take_line();
    text = text.substr(0, text.find('#'));
  } while (std::ranges::all_of(text, is_blank));

  row.label = {};
  row.ids.clear();
  row.values.clear();
  const char* const end = text.data() + text.size();
  const char* at = text.data();
  for (int column = 1; (at = std::find_if_not(at, end, is_blank)) != end; ++column) {
    if (const char* after = take_entry(at, end, row)) {
      at = after;
      continue;
    }
    const std::string_view word(at, std::find_if(at, end, is_blank));
    at += word.size();
    if (column == 1 && word.find(':') == std::string_view::npos) {
      row.label = trimmed(word);
    } else if (!word.starts_with("qid:")) {
      throw BadRow{
          line_, fmt::format("column {}", column),
          fmt::format("{} is not index:value, with a whole index and a finite value up to 1e38",
                      in_quotes(word))};
    }
  }
  if (!row.ids.empty() && row.label.find(',') != std::string_view::npos) {
    throw BadRow{line_, "column 1",
                 in_quotes(row.label) + " is several labels, and a row may have only one"};
  }
  return true;
}

}  // namespace shardwell::data
