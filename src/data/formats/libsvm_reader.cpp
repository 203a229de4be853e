#include "data/formats/libsvm_reader.h"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <regex>

#include "data/formats/cells.h"

namespace shardwell::data {
namespace {

/// Reads `[field:]index:value` at `at`, and returns its end, or null.
const char* take_entry(const char* at, const char* end, Row& row,
                       std::optional<std::uint64_t> field = {}) {
  std::uint64_t index = 0;
  const auto [colon, bad_index] = std::from_chars(at, end, index);
  if (bad_index != std::errc() || end - colon < 2 || *colon != ':') return nullptr;
  double value = 1;
  at = colon + 2;
  if (colon[1] != '1' || (at != end && !is_blank(*at))) {
    const auto [stop, error] =
        fast_float::from_chars(colon + (colon[1] == '+' ? 2 : 1), end, value);
    at = stop;
    if (at != end && *at == ':' && !field) return take_entry(colon + 1, end, row, index);
    if (error == std::errc::invalid_argument || !(std::abs(value) <= kLargestNumber) ||
        (at != end && !is_blank(*at)))
      return nullptr;
  }
  if (value != 0) {
    row.ids.push_back(index ^ field.value_or(0) << 48U);
    row.values.push_back(value);
  }
  return at;
}

}  // namespace

LineFormat line_format_of(std::string_view text) {
  static const std::regex kVowpalWabbit(R"(^[-+.\d]+ ([^ |]+ )*\|(\w+ [^ |]| [^ |]+:\d))");
  const std::string_view start = text.substr(0, std::min<std::size_t>(200, text.find('\n')));
  if (std::regex_search(start.begin(), start.end(), kVowpalWabbit)) {
    throw BadRow{
        1,
        {},
        "its format is Vowpal Wabbit's, which shardwell does not read. Write it as LIBSVM or CSV"};
  }
  LibsvmReader reader(LineReader(text.substr(0, text.find('\n', 1U << 18U))), true);
  Row row;
  int balance = 0;
  bool has_weights = false;
  for (int tried = 0; tried < 1000; ++tried) {
    try {
      if (!reader.next(row)) break;
      const bool is_csv = row.label.find_first_of(";|") != std::string_view::npos ||
                          (row.ids.empty() && row.label.find(',') != std::string_view::npos);
      balance += is_csv ? -1 : row.ids.empty() ? 0 : 1;
      has_weights |= row.weight != 1;
    } catch (const BadRow& bad) {
      balance += bad.where == "column 1" && !row.ids.empty() ? 1 : -1;  // Several labels.
    }
  }
  return balance <= 0  ? LineFormat::other
         : has_weights ? LineFormat::weighted_libsvm
                       : LineFormat::libsvm;
}

void LibsvmReader::take_label(std::string_view word, Row& row) const {
  const std::size_t colon = word.find(':');
  row.label = trimmed(word.substr(0, colon));
  if (colon == std::string_view::npos) return;
  row.weight = parse_number(word.substr(colon + 1), '.').value_or(-1);
  if (!has_weights_ || !(row.weight >= 0 && row.weight <= kLargestNumber))
    throw BadRow{row.line, "column 1",
                 in_quotes(word) + (has_weights_ ? " is not label:weight" : " is not a label")};
}

bool LibsvmReader::next(Row& row) {
  std::string_view text;
  do {
    if (!lines_.has_row()) return false;
    row.line = lines_.position().line;
    text = lines_.take();
    text = text.substr(0, text.find('#'));
  } while (std::ranges::all_of(text, is_blank));

  row.weight = 1;
  row.label = {};
  row.ids.clear();
  row.values.clear();
  const char* const end = text.data() + text.size();
  const char* at = text.data();
  for (int column = 1; (at = std::find_if_not(at, end, is_blank)) != end; ++column) {
    if (const char* after = column == 1 && has_weights_ ? nullptr : take_entry(at, end, row)) {
      at = after;
      continue;
    }
    const std::string_view word(at, std::find_if(at, end, is_blank));
    at += word.size();
    if (column == 1 && !word.starts_with("qid:")) {
      take_label(word, row);
    } else if (!word.starts_with("qid:")) {
      throw BadRow{
          row.line, fmt::format("column {}", column),
          fmt::format("{} is not index:value, with a whole index and a finite value up to 1e38",
                      in_quotes(word))};
    }
  }
  if (!row.ids.empty() && row.label.find(',') != std::string_view::npos) {
    throw BadRow{row.line, "column 1",
                 in_quotes(row.label) + " is several labels, and a row may have only one"};
  }
  return true;
}

}  // namespace shardwell::data
