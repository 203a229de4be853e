#include "data/csv_sample.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "data/cells.h"
#include "data/csv_splitter.h"
#include "data/row.h"

namespace shardwell::data {
namespace {

constexpr std::size_t kMostRecords = 10'000;
constexpr std::size_t kTrialRecords = 200;
constexpr std::ptrdiff_t kMostTitles = 100;

bool is_number(std::string_view cell) {
  return !is_missing(cell) && parse_number(cell, '.').has_value();
}

/// A record that is not blank.
struct Record {
  std::vector<std::string> cells;
  Position begin;
  Position end;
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

using Records = std::span<const Record>;

std::vector<Record> split(const Head& head, char separator, std::size_t most, bool& has_quotes) {
  TextWindow window(head.text, head.begin);
  CsvSplitter splitter(window, separator);
  std::vector<Record> records;
  while (records.size() < most) {
    Record record{{}, window.position(), {}};
    try {
      if (!splitter.next()) break;
      for (const auto field : splitter.fields()) record.cells.emplace_back(trimmed(field));
    } catch (const BadRow& /*reported_when_parsed*/) {
      record.is_broken = true;
    }
    record.end = window.position();
    if (record.is_broken || record.filled() > 0) records.push_back(std::move(record));
  }
  has_quotes = splitter.has_seen_quotes();
  return records;
}

/// The commonest number of fields, and how many records have it. Of equals, the first to appear.
std::pair<std::size_t, std::size_t> usual_fields(Records records) {
  std::map<std::size_t, std::size_t> counts;
  for (const Record& record : records) ++counts[record.cells.size()];
  std::pair<std::size_t, std::size_t> best{1, 0};
  for (const Record& record : records) {
    const std::size_t size = record.cells.size();
    if (size > 1 && counts[size] > best.second) best = {size, counts[size]};
  }
  return best;
}

// The separator gives rows of one length and, better still, cells that are numbers.
char choose_separator(const Head& head) {
  char best = ',';
  double best_score = 0;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    bool has_quotes = false;
    const std::vector<Record> records = split(head, separator, kTrialRecords, has_quotes);
    double cells = 1;
    double numbers = 0;
    for (const Record& record : records) {
      cells += static_cast<double>(record.cells.size());
      numbers += static_cast<double>(std::ranges::count_if(record.cells, is_number));
    }
    const double evenness = static_cast<double>(usual_fields(records).second) /
                            static_cast<double>(std::max<std::size_t>(records.size(), 1));
    const double score = evenness * (separator == ' ' ? 0.3 : 1) * (1 + numbers / cells / 2);
    if (score > best_score) std::tie(best, best_score) = std::pair(separator, score);
  }
  return best;
}

/// Above 0 if the cell is unlike the rest of its column, below 0 if it is like it.
int oddness(const std::string& cell, std::size_t column, Records body) {
  if (is_missing(cell)) return 0;
  std::set<std::string_view> words;
  std::size_t numbers = 0;
  std::size_t others = 0;
  for (const Record& record : body) {
    if (column >= record.cells.size() || is_missing(record.cells[column])) continue;
    if (is_number(record.cells[column])) {
      ++numbers;
    } else {
      ++others;
      words.insert(record.cells[column]);
    }
  }
  if (numbers > others) return is_number(cell) ? -2 : 2;
  if (words.contains(cell)) return -2;
  return others > 0 && 4 * words.size() <= others ? 1 : 0;
}

bool is_header(Records records, const std::set<std::string>& names) {
  const std::vector<std::string>& cells = records.front().cells;
  const Records body = records.subspan(1, std::min(records.size() - 1, 2 * kTrialRecords));
  int total = 0;
  bool counts_up = cells.size() > 2;  // pandas numbers the columns that have no names.
  const std::size_t first = cells.front().empty() ? 1 : 0;
  for (std::size_t column = first; column < cells.size(); ++column) {
    const int odd = oddness(cells[column], column, body);
    if (odd >= 0 && names.contains(folded(cells[column]))) return true;
    total += odd;
    counts_up = counts_up && cells[column] == std::to_string(column - first);
  }
  return total > 0 || counts_up;
}

/// Sets the header and where the data begins, and returns the records from there on.
Records find_data(Records records, const CsvChoices& choices, const std::set<std::string>& names,
                  Dialect& dialect) {
  const auto is_title = [&](const Record& record) {
    if (record.is_broken || dialect.fields == 1) return false;
    return (record.filled() == 1 && !record.has_numbers()) ||
           (record.cells.front().starts_with('#') && record.cells.size() != dialect.fields);
  };
  const auto is_full = [&](const Record& record) {
    return !is_title(record) && record.width() <= dialect.fields &&
           2 * record.filled() > dialect.fields && record.cells.size() + 1 >= dialect.fields;
  };
  const auto last = records.begin() + std::min(std::ssize(records), kMostTitles);
  const auto has_header_at = [&](auto at) {
    return at != last && !at->is_broken &&
           choices.header.value_or(is_header({at, records.end()}, names));
  };

  // Above a header anything goes. Without one, only what cannot be a row is passed over.
  auto start = std::find_if(records.begin(), last, is_full);
  bool has_header = !choices.header && has_header_at(start);
  if (!has_header) {
    start = std::find_if_not(records.begin(), last, is_title);
    has_header = has_header_at(start);
  }
  if (start == last) start = records.begin();
  if (start != records.begin()) dialect.title_lines = start->begin.line - 1;
  dialect.data = has_header ? start->end : start->begin;
  if (has_header) {
    for (const std::string& cell : start->cells) dialect.header.push_back(as_utf8(cell));
    dialect.header.resize(start->width());
  }
  return {start + (has_header ? 1 : 0), records.end()};
}

/// Which decimal mark a column's cells show.
struct Evidence {
  std::size_t points = 0;
  std::size_t commas = 0;
  const Record* doubtful = nullptr;  // Has a cell such as "1,234".

  void add(const Record& record, const std::string& cell) {
    const std::size_t mark = cell.find_last_of(".,");
    const auto value = mark == std::string::npos ? std::nullopt : parse_number(cell, '.');
    if (!value) return;
    if (value == parse_number(cell, ',')) {
      const bool groups = cell.find(cell[mark]) < mark;
      ++((cell[mark] == '.') != groups ? points : commas);
    } else if (cell[mark] == ',' && doubtful == nullptr) {
      doubtful = &record;
    }
  }
};

std::vector<char> choose_decimals(const std::filesystem::path& path, Records body,
                                  const Dialect& dialect) {
  std::vector<Evidence> columns(dialect.fields);
  Evidence all;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (const Record& record : body) {
      if (record.cells.size() == dialect.fields) columns[i].add(record, record.cells[i]);
    }
    all.points += columns[i].points;
    all.commas += columns[i].commas;
  }
  std::vector<char> decimals;
  for (const Evidence& own : columns) {
    const Evidence& evidence = own.points + own.commas > 0 ? own : all;
    if (evidence.points + evidence.commas > 0 || own.doubtful == nullptr) {
      decimals.push_back(evidence.commas > evidence.points ? ',' : '.');
    } else if (dialect.separator == ',' || dialect.separator == ';') {
      decimals.push_back(dialect.separator == ';' ? ',' : '.');
    } else {
      bad_row(path, {own.doubtful->begin.line, fmt::format("column {}", decimals.size() + 1),
                     fmt::format("the comma in {} could mark decimals or thousands. Pass --decimal "
                                 "comma or --decimal point",
                                 in_quotes(own.doubtful->cells[decimals.size()]))});
    }
  }
  return decimals;
}

}  // namespace

Head read_head(const TextFile& file, std::size_t bytes) try {
  constexpr std::size_t kLeastLines = 50;
  TextWindow window(file, {});
  Head head{{}, window.position()};
  while (window.has_row() && head.text.size() < (head.lines >= kLeastLines ? bytes : 4 * bytes)) {
    const std::string_view text = window.text();
    window.take_line();
    ++head.lines;
    head.text += text.substr(0, text.size() - window.text().size());
  }
  head.is_whole_file = !window.has_row();
  return head;
} catch (const BadRow& bad) {
  bad_row(file.path, bad);
}

CsvSample sample_csv(const std::filesystem::path& path, const Head& head, const CsvChoices& choices,
                     std::span<const std::string> names) {
  CsvSample sample;
  Dialect& dialect = sample.dialect;
  dialect.separator = choices.separator ? *choices.separator : choose_separator(head);
  const std::vector<Record> records =
      split(head, dialect.separator, kMostRecords, dialect.has_quotes);
  sample.is_whole_file = head.is_whole_file && records.size() < kMostRecords;
  dialect.data = head.begin;
  if (records.empty()) return sample;

  std::set<std::string> expected;
  for (const std::string& name : names) {
    if (!name.empty() && !is_number(name)) expected.insert(folded(name));
  }
  dialect.fields = usual_fields(records).first;
  const Records body = find_data(records, choices, expected, dialect);

  dialect.columns = dialect.header.size();
  std::size_t widest = 0;
  for (const Record& record : body) {
    if (record.cells.size() == dialect.fields) widest = std::max(widest, record.width());
  }
  if (dialect.header.empty()) dialect.columns = std::max<std::size_t>(widest, 1);
  if (widest > dialect.columns || dialect.fields < dialect.columns)
    dialect.fields = dialect.columns;

  dialect.decimals = choices.decimal ? std::vector(dialect.fields, *choices.decimal)
                                     : choose_decimals(path, body, dialect);
  for (const Record& record : body) {
    if (record.cells.size() == dialect.fields) sample.rows.push_back(record.cells);
  }
  return sample;
}

}  // namespace shardwell::data
