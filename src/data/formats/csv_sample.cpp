#include "data/formats/csv_sample.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "data/formats/cells.h"
#include "data/formats/csv_header.h"
#include "data/formats/csv_splitter.h"
#include "data/formats/row.h"

namespace shardwell::data {
namespace {

constexpr std::size_t kMostRecords = 10'000;
constexpr std::size_t kTrialRecords = 200;

std::vector<CsvRecord> split(const FileHead& head, CsvDialect& dialect, std::size_t most) {
  TextWindow window(head.text, head.begin);
  CsvSplitter splitter(window, dialect.separator, dialect.takes_quotes);
  std::vector<CsvRecord> records;
  while (records.size() < most) {
    CsvRecord record{{}, window.position(), {}};
    try {
      if (!splitter.next()) break;
      for (const auto field : splitter.fields()) record.cells.emplace_back(trimmed(field));
    } catch (const BadRow& /*reported_when_parsed*/) {
      record.is_broken = true;
    }
    record.end = window.position();
    if (record.is_broken || record.filled() > 0) records.push_back(std::move(record));
  }
  dialect.has_quotes = splitter.has_seen_quotes();
  return records;
}

/// The commonest number of fields, and how many records have it. Of equals, the first to appear.
std::pair<std::size_t, std::size_t> usual_fields(CsvRecords records) {
  std::map<std::size_t, std::size_t> counts;
  for (const CsvRecord& record : records) ++counts[record.cells.size()];
  std::pair<std::size_t, std::size_t> best{1, 0};
  for (const CsvRecord& record : records) {
    const std::size_t size = record.cells.size();
    if (size > 1 && counts[size] > best.second) best = {size, counts[size]};
  }
  return best;
}

// The separator gives rows of one length and, better still, cells that are numbers.
char choose_separator(const FileHead& head) {
  char best = ',';
  double best_score = 0;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    CsvDialect trial{separator};
    const std::vector<CsvRecord> records = split(head, trial, kTrialRecords);
    double cells = 1;
    double numbers = 0;
    for (const CsvRecord& record : records) {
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

// Text is often written between tabs with no thought of quotes. Then every line is a whole row.
bool has_stray_quotes(const FileHead& head) {
  CsvDialect tabs{'\t'};
  const bool has_trouble =
      std::ranges::any_of(split(head, tabs, kMostRecords), [](const CsvRecord& record) {
        return record.is_broken || record.end.line > record.begin.line + 1;
      });
  if (!has_trouble) return false;
  tabs.takes_quotes = false;
  const std::vector<CsvRecord> lines = split(head, tabs, kMostRecords);
  return usual_fields(lines).second == lines.size();
}

/// Whether the file is the one feature of its schema and nothing else, whatever its lines hold.
bool is_lone_column(const FileHead& head, const Schema* schema) {
  if (schema == nullptr || schema->columns.size() != 2) return false;
  return std::ranges::none_of(std::string_view(",;\t|"),
                              [&](char separator) {
                                CsvDialect trial{separator};
                                const std::vector<CsvRecord> first = split(head, trial, 1);
                                return !first.empty() && first.front().cells.size() > 1;
                              }) &&
         schema->separator != ' ';
}

/// Which decimal mark a column's cells show.
struct DecimalEvidence {
  std::size_t points = 0;
  std::size_t commas = 0;
  const CsvRecord* doubtful = nullptr;  // Has a cell such as "1,234".

  void add(const CsvRecord& record, const std::string& cell) {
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

std::vector<char> choose_decimals(const std::filesystem::path& path, CsvRecords body,
                                  const CsvDialect& dialect) {
  std::vector<DecimalEvidence> columns(dialect.fields);
  DecimalEvidence all;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (const CsvRecord& record : body) {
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

FileHead read_head(const TextFile& file, std::size_t bytes) try {
  constexpr std::size_t kLeastLines = 50;
  TextWindow window(file, {});
  FileHead head{{}, window.position()};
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

CsvSample sample_csv(const std::filesystem::path& path, const FileHead& head,
                     const CsvOptions& choices, const ExpectedColumns& expected) {
  CsvSample sample;
  CsvDialect& dialect = sample.dialect;
  const bool is_lone = !choices.separator && is_lone_column(head, expected.schema);
  dialect.separator = choices.separator ? *choices.separator
                      : is_lone         ? expected.schema->separator
                                        : choose_separator(head);
  dialect.takes_quotes =
      choices.quotes ? *choices.quotes : dialect.separator != '\t' || !has_stray_quotes(head);
  const std::vector<CsvRecord> records = split(head, dialect, kMostRecords);
  sample.is_whole_file = head.is_whole_file && records.size() < kMostRecords;
  dialect.data = head.begin;
  if (records.empty()) return sample;

  dialect.fields = is_lone ? 1 : usual_fields(records).first;
  const CsvRecords body = find_data(records, choices.header, expected, dialect);

  dialect.columns = dialect.header.size();
  std::size_t widest = 0;
  for (const CsvRecord& record : body) {
    if (record.cells.size() == dialect.fields) widest = std::max(widest, record.width());
  }
  if (dialect.header.empty()) dialect.columns = std::max<std::size_t>(widest, 1);
  if (widest > dialect.columns || dialect.fields < dialect.columns)
    dialect.fields = dialect.columns;

  dialect.decimals = choices.decimal ? std::vector(dialect.fields, *choices.decimal)
                                     : choose_decimals(path, body, dialect);
  for (const CsvRecord& record : body) {
    if (record.cells.size() == dialect.fields) sample.rows.push_back(record.cells);
  }
  return sample;
}

}  // namespace shardwell::data
