#include "data/formats/line_parser.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/formats/cells.h"
#include "data/formats/csv_records.h"
#include "data/formats/libsvm_reader.h"

namespace shardwell::data {
namespace {

/// A key that an object leaves out is a missing value, unless the object has no input at all.
std::vector<std::string> with_absent_columns(std::vector<std::string> keys, const Schema& schema) {
  std::set<std::string> present;
  for (const std::string& key : keys) present.insert(loosely(key));
  std::vector<std::string> absent;
  for (const Column& column : schema.columns) {
    if (column.inputs() > 0 && !present.contains(loosely(column.name)))
      absent.push_back(column.name);
  }
  if (absent.size() < schema.total(&Column::inputs))
    keys.insert(keys.end(), absent.begin(), absent.end());
  return keys;
}

}  // namespace

LineParser::LineParser(const Schema& schema, const TextOptions& choices)
    : schema_(schema),
      choices_(choices),
      separators_(choices.separator ? std::string(1, *choices.separator)
                                    : schema.separator + std::string(",\t;|")) {
  for (const Column& column : schema.columns) {
    if (!column.name.empty() && !parse_number(column.name, '.') && column.inputs() > 0)
      names_.insert(folded(column.name));
  }
}

bool LineParser::parse(std::string_view line, std::uint64_t number, Row& row) {
  const auto lines = [&] { return LineReader(line, {0, number}); };
  const BadRow empty{number, {}, "it is empty"};
  Record record;
  if (schema_.format == FileFormat::libsvm) {
    if (!LibsvmReader(lines(), !schema_.columns.empty()).next(row)) throw BadRow(empty);
    if (line.find(':') != std::string_view::npos || parse_number(trimmed(line), '.')) return true;
    throw BadRow{number, {}, "it has no index:value"};
  }
  if (line.starts_with("{\"")) {
    const DataFile file{"standard input", 0, Container::json_lines};
    const std::vector<std::string> names =
        with_absent_columns(read_typed_header(file, lines()).names, schema_);
    const TableLayout layout = match_columns(
        schema_,
        {',', names, names.size(), names.size(), std::vector(names.size(), '.'), {0, number + 1}},
        false, choices_.date_order);
    const auto records = open_typed_records(file, names, layout.uses(), lines());
    if (!records->next(record)) throw BadRow(empty);
    layout.parse(record, row);
    return true;
  }
  std::optional<BadRow> first_fault;
  for (const char separator : separators_) {
    CsvRecords records(lines(), separator, choices_.quotes.value_or(schema_.takes_quotes));
    try {
      if (!records.next(record)) throw BadRow(empty);
      if (!choose_layout(separator, record.cells, number)) return false;
    } catch (const BadRow& fault) {
      if (!first_fault) first_fault = fault;
      continue;
    }
    layout_->parse(record, row);
    return true;
  }
  throw BadRow(*first_fault);
}

bool LineParser::choose_layout(char separator, std::span<const std::string_view> fields,
                               std::uint64_t line) {
  const bool is_header = names_columns(fields, line);
  if (bad_header_ && !is_header) {
    throw BadRow{
        line, {}, fmt::format("the header on line {} was refused. Send another", *bad_header_)};
  }
  if (layout_ && !is_header) {
    const Dialect& known = layout_->dialect;
    if (known.separator == separator && known.fields == fields.size()) return true;
    if (!known.header.empty()) {
      throw BadRow{
          line, {}, fmt::format("{} fields, but the header has {}", fields.size(), known.fields)};
    }
  }
  const char decimal =
      choices_.decimal.value_or(separator == schema_.separator ? schema_.decimal : '.');
  Dialect dialect{separator, {}, fields.size(), fields.size(), std::vector(fields.size(), decimal),
                  {0, line}};
  if (is_header) {
    if (fields.size() >= schema_.total(&Column::inputs)) bad_header_ = line;
    for (const std::string_view field : fields)
      dialect.header.push_back(normalised(trimmed(field)));
    ++dialect.data.line;
  }
  TableLayout layout = match_columns(schema_, std::move(dialect), false, choices_.date_order);
  if (!schema_.has_names()) layout.dialect.header.clear();
  layout_ = std::move(layout);
  bad_header_.reset();
  return !is_header;
}

// Without names to go by, a header is a first line that has words for all of several numbers.
bool LineParser::names_columns(std::span<const std::string_view> fields, std::uint64_t line) const {
  if (choices_.header) return *choices_.header && line == 1;
  const auto count = [&](auto holds) {
    return static_cast<std::size_t>(std::ranges::count_if(fields, holds));
  };
  const std::size_t numbers =
      count([](auto field) { return parse_number(trimmed(field), '.').has_value(); });
  if (!schema_.has_names()) {
    return line == 1 && schema_.total(&Column::numbers) > 1 &&
           fields.size() + 1 >= schema_.columns.size() && numbers == 0 &&
           count([](auto field) { return is_missing(trimmed(field)); }) == 0;
  }
  const std::size_t known =
      count([&](auto field) { return names_.contains(folded(trimmed(field))); });
  const bool repeats_all =
      fields.size() <= schema_.columns.size() && fields.size() + 1 >= schema_.columns.size() &&
      std::equal(fields.begin(), fields.end(), schema_.columns.begin(),
                 [](auto field, const Column& column) { return trimmed(field) == column.name; });
  return 2 * known > names_.size() || (line == 1 && (repeats_all || (known > 0 && numbers == 0)));
}

}  // namespace shardwell::data
