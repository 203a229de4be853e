#include "data/formats/csv_header.h"

#include <cmath>
#include <set>

namespace shardwell::data {
namespace {

constexpr std::size_t kRowsCompared = 400;
constexpr std::ptrdiff_t kMostTitles = 100;

bool is_like_a_year(std::string_view cell, double tolerance) {
  const auto value = parse_number(cell, '.');
  return value && std::abs(*value - 2000) <= tolerance && (tolerance > 100 || cell.size() == 4);
}

/// Returns a score above 0 if the cell is unlike the rest of its column, and below 0 if it is like
/// it. A new word is weak evidence, which counts only if no column names are expected.
int oddness(const std::string& cell, std::size_t column, HeadRecords body, bool weighs_words) {
  if (is_missing(cell)) return 0;
  std::set<std::string_view> words;
  std::size_t numbers = 0;
  std::size_t others = 0;
  bool reaches_years = false;
  for (const HeadRecord& record : body) {
    if (column >= record.cells.size() || is_missing(record.cells[column])) continue;
    if (is_number(record.cells[column])) {
      ++numbers;
      reaches_years = reaches_years || is_like_a_year(record.cells[column], 1500);
    } else {
      ++others;
      words.insert(record.cells[column]);
    }
  }
  if (numbers > others)
    return !is_number(cell) || (is_like_a_year(cell, 100) && !reaches_years) ? 2 : -2;
  if (words.contains(cell)) return -2;
  return weighs_words && others > 0 && 2 * words.size() <= others ? 1 : 0;
}

bool is_header(HeadRecords records, const ExpectedColumns& expected) {
  const std::vector<std::string>& cells = records.front().cells;
  if (cells.size() > 1 && cells.size() <= expected.names.size() &&
      std::equal(cells.begin(), cells.end(), expected.names.begin()))
    return true;
  std::set<std::string> names;
  for (const std::string& name : expected.names) {
    if (!name.empty() && !is_number(name)) names.insert(folded(name));
  }

  const HeadRecords next = records.subspan(1, std::min(records.size() - 1, kRowsCompared));
  std::vector<HeadRecord> body(next.begin(), next.end());  // Joined files repeat their header.
  const bool recurs =
      std::erase_if(body, [&](const HeadRecord& record) { return record.cells == cells; }) > 0;
  int total = 0;
  // pandas numbers the columns that have no names.
  bool counts_up = cells.size() > 2 && expected.schema == nullptr;
  const std::size_t first = cells.front().empty() ? 1 : 0;
  for (std::size_t column = first; column < cells.size(); ++column) {
    const int odd = oddness(cells[column], column, body, expected.schema == nullptr);
    if (odd >= 0 && names.contains(folded(cells[column]))) return true;
    total += odd;
    counts_up = counts_up && cells[column] == std::to_string(column - first);
  }
  return total > 0 || (counts_up && !recurs);
}

void take_header(const HeadRecord& record, HeadRecords body, Dialect& dialect) {
  std::vector<std::string>& header = dialect.header;
  for (const std::string& cell : record.cells) header.push_back(normalised(cell));
  header.resize(record.width());
  if (header.front().starts_with("# ")) header.front().erase(0, 2);  // As NumPy writes it.

  // R numbers its rows, and gives that column no place in the header.
  const bool has_row_numbers = record.cells.size() + 1 == dialect.fields && body.size() > 1 &&
                               body[0].width() == dialect.fields && body[0].cells[0] == "1" &&
                               body[1].width() == dialect.fields && body[1].cells[0] == "2";
  if (has_row_numbers) header.insert(header.begin(), "");
}

}  // namespace

HeadRecords find_data(HeadRecords records, std::optional<bool> has_header,
                      const ExpectedColumns& expected, Dialect& dialect) {
  const HeadRecords first_rows = records.first(std::min(records.size(), kRowsCompared));
  const auto is_remark = [&](const HeadRecord& record) {
    if (record.is_broken || dialect.fields == 1) return false;
    const std::string& first = record.cells.front();
    const bool is_short = record.cells.size() != dialect.fields;
    if (is_short && (first.starts_with('#') || first.starts_with("sep="))) return true;
    // A spreadsheet pads a title to the full width. Above a column of numbers it is still no row.
    return record.width() == 1 && !record.has_numbers() &&
           (record.cells.size() == 1 || oddness(first, 0, first_rows, false) > 0);
  };
  const auto is_title = [&](const HeadRecord& record) {
    return is_remark(record) ||
           (dialect.fields > 1 && record.filled() == 1 && !record.has_numbers());
  };
  const auto is_full = [&](const HeadRecord& record) {
    return !is_title(record) && record.width() <= dialect.fields &&
           2 * record.filled() > dialect.fields && record.cells.size() + 1 >= dialect.fields;
  };
  const auto last = records.begin() + std::min(std::ssize(records), kMostTitles);
  const auto is_header_at = [&](auto at) {
    return at != last && !at->is_broken &&
           (has_header ? *has_header : is_header({at, records.end()}, expected));
  };

  // Above a header anything goes. Without one, only what cannot be a row is passed over.
  auto start = std::find_if(records.begin(), last, is_full);
  bool found = !has_header && is_header_at(start);
  if (!found) found = is_header_at(start = std::find_if_not(records.begin(), last, is_title));
  if (!found) start = std::find_if_not(records.begin(), last, is_remark);
  if (start == last || has_header == false) start = records.begin();

  const HeadRecords body(start + (found ? 1 : 0), records.end());
  if (start != records.begin()) dialect.title_lines = start->begin.line - 1;
  dialect.data = found ? start->end : start->begin;
  if (found) take_header(*start, body, dialect);
  return body;
}

}  // namespace shardwell::data
