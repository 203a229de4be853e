#include "data/formats/csv_dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "data/formats/cells.h"
#include "data/formats/csv_header.h"
#include "data/formats/csv_records.h"

namespace shardwell::data {
namespace {

constexpr std::size_t kMostRecords = 10'000;
constexpr std::size_t kTrialRecords = 200;

std::vector<HeadRecord> split(const FileHead& head, Dialect& dialect, std::size_t most) {
  CsvRecords reader(LineReader(head.text, head.begin), dialect.separator, dialect.takes_quotes);
  std::vector<HeadRecord> records;
  for (Record record; records.size() < most;) try {
      if (!reader.next(record)) break;
      HeadRecord kept{{}, record.begin, record.end};
      for (const auto cell : record.cells) kept.cells.emplace_back(trimmed(cell));
      if (kept.filled() > 0) records.push_back(std::move(kept));
    } catch (const BadRow& /*reported_when_parsed*/) {
      const TextPosition begin = records.empty() ? head.begin : records.back().end;
      records.push_back({{}, begin, begin, true});
    }
  dialect.has_quotes = reader.has_seen_quotes();
  return records;
}

/// The commonest number of fields, and how many records have it. Of equals, the first to appear.
std::pair<std::size_t, std::size_t> usual_fields(HeadRecords records) {
  std::map<std::size_t, std::size_t> counts;
  for (const HeadRecord& record : records) ++counts[record.cells.size()];
  std::pair<std::size_t, std::size_t> best{1, 0};
  for (const HeadRecord& record : records) {
    const std::size_t size = record.cells.size();
    if (size > 1 && counts[size] > best.second) best = {size, counts[size]};
  }
  return best;
}

// The separator gives many columns, rows of one length from the first on and, better still, cells
// that are numbers. A schema's own comes first among equals.
char choose_separator(const FileHead& head, const Schema* schema) {
  char best = ',';
  double best_score = 0;
  for (const char separator :
       {schema != nullptr ? schema->separator : '\t', '\t', '\1', ';', '|', ',', ' '}) {
    Dialect trial{separator};
    const std::vector<HeadRecord> records = split(head, trial, kTrialRecords);
    const auto [fields, even] = usual_fields(records);
    if (even == 0) continue;
    double cells = 0;
    double numbers = 0;
    for (const HeadRecord& record : records) {
      cells += static_cast<double>(record.cells.size());
      numbers += static_cast<double>(std::ranges::count_if(record.cells, is_number));
    }
    const bool is_expected = schema != nullptr && separator == schema->separator &&
                             records.front().cells.size() > 1 && fields <= schema->columns.size() &&
                             fields + 1 >= schema->columns.size();
    const double score = static_cast<double>(even) / static_cast<double>(records.size()) *
                         (separator == ' ' ? 0.15 : 1) * (1 + numbers / cells / 2) *
                         (1 + std::log(static_cast<double>(std::min<std::size_t>(fields, 8))) / 4) *
                         (records.front().cells.size() == fields ? 1.5 : 1) *
                         (is_expected ? 100 : 1);
    if (score > best_score) std::tie(best, best_score) = std::pair(separator, score);
  }
  return best;
}

// Text is often written between tabs with no thought of quotes. Then every line is a whole row.
bool has_stray_quotes(const FileHead& head) {
  Dialect tabs{'\t'};
  const bool has_trouble =
      std::ranges::any_of(split(head, tabs, kMostRecords), [](const HeadRecord& record) {
        return record.is_broken || record.end.line > record.begin.line + 1;
      });
  if (!has_trouble) return false;
  tabs.takes_quotes = false;
  const std::vector<HeadRecord> lines = split(head, tabs, kMostRecords);
  return usual_fields(lines).second == lines.size();
}

/// Whether the file is the one feature of its schema and nothing else, whatever its lines hold.
bool is_lone_column(const FileHead& head, const Schema* schema) {
  if (schema == nullptr || schema->columns.size() != 2) return false;
  return std::ranges::none_of(std::string_view(",;\t|"),
                              [&](char separator) {
                                Dialect trial{separator};
                                const std::vector<HeadRecord> first = split(head, trial, 1);
                                return !first.empty() && first.front().cells.size() > 1;
                              }) &&
         schema->separator != ' ';
}

/// Which decimal mark a column's cells show.
struct DecimalEvidence {
  std::size_t points = 0;
  std::size_t commas = 0;
  const HeadRecord* doubtful = nullptr;  // Has a cell such as "1,234".

  void add(const HeadRecord& record, const std::string& cell) {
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

std::vector<char> choose_decimals(HeadRecords body, const Dialect& dialect, const Schema* schema) {
  std::vector<DecimalEvidence> columns(dialect.fields);
  DecimalEvidence all;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (const HeadRecord& record : body) {
      if (record.cells.size() == dialect.fields) columns[i].add(record, record.cells[i]);
    }
    all.points += columns[i].points;
    all.commas += columns[i].commas;
  }
  std::vector<char> decimals;
  for (const DecimalEvidence& own : columns) {
    const DecimalEvidence& evidence = own.points + own.commas > 0 ? own : all;
    if (evidence.points + evidence.commas > 0 || own.doubtful == nullptr) {
      decimals.push_back(evidence.commas > evidence.points ? ',' : '.');
    } else if (schema != nullptr && dialect.separator == schema->separator) {
      decimals.push_back(schema->decimal);
    } else if (dialect.separator == ',' || dialect.separator == ';') {
      decimals.push_back(dialect.separator == ';' ? ',' : '.');
    } else {
      throw BadRow{own.doubtful->begin.line, fmt::format("column {}", decimals.size() + 1),
                   fmt::format("the comma in {} could mark decimals or thousands. Pass --decimal "
                               "comma or --decimal point",
                               in_quotes(own.doubtful->cells[decimals.size()]))};
    }
  }
  return decimals;
}

}  // namespace

std::string Dialect::describe_field(std::size_t field) const {
  const bool has_name = field < header.size() && !header[field].empty();
  return fmt::format("column {}{}", field + 1,
                     has_name ? " (" + in_quotes(header[field]) + ")" : "");
}

FileHead read_head(const DataFile& file, std::size_t bytes) {
  constexpr std::size_t kLeastLines = 50;
  LineReader lines(file, {});
  FileHead head{{}, lines.position()};
  for (; lines.has_row() && head.text.size() < (head.lines >= kLeastLines ? bytes : 4 * bytes);
       ++head.lines) {
    head.text += lines.take();
    const std::size_t size = lines.position().offset - head.begin.offset;
    if (size > head.text.size()) head.text.append(size - head.text.size() - 1, '\r') += '\n';
  }
  return head;
}

Dialect infer_dialect(const FileHead& head, const TextOptions& choices,
                      const ExpectedColumns& expected) {
  Dialect dialect;
  const bool is_lone = !choices.separator && is_lone_column(head, expected.schema);
  dialect.separator = choices.separator ? *choices.separator
                      : is_lone         ? expected.schema->separator
                                        : choose_separator(head, expected.schema);
  const bool is_as_trained =
      expected.schema != nullptr && dialect.separator == expected.schema->separator;
  dialect.takes_quotes = choices.quotes.value_or(
      (!is_as_trained || expected.schema->takes_quotes) && dialect.separator != '\1' &&
      (dialect.separator != '\t' || !has_stray_quotes(head)));
  const std::vector<HeadRecord> records = split(head, dialect, kMostRecords);
  dialect.data = head.begin;
  if (records.empty()) return dialect;

  dialect.fields = is_lone ? 1 : usual_fields(records).first;
  const HeadRecords body = find_data(records, choices.header, expected, dialect);

  dialect.columns = dialect.header.size();
  std::size_t widest = 0;
  for (const HeadRecord& record : body) {
    if (record.cells.size() == dialect.fields) widest = std::max(widest, record.width());
  }
  if (dialect.header.empty()) dialect.columns = std::max<std::size_t>(widest, 1);
  if (widest > dialect.columns || dialect.fields < dialect.columns)
    dialect.fields = dialect.columns;

  dialect.decimals = choices.decimal ? std::vector(dialect.fields, *choices.decimal)
                                     : choose_decimals(body, dialect, expected.schema);
  return dialect;
}

}  // namespace shardwell::data
