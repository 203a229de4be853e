#include "data/formats/csv_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "data/formats/cells.h"
#include "data/formats/short_number.h"

namespace shardwell::data {
namespace {

using Fields = std::vector<std::optional<std::size_t>>;  // By column of the schema.

/// Names that differ only in case, and in spaces, dashes and underscores, are the same.
std::string loosely(const std::string& name) {
  std::string key = folded(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

Fields match_by_name(const Schema& schema, const CsvDialect& dialect) {
  Fields fields(schema.columns.size());
  std::vector<bool> taken(dialect.header.size());
  for (const bool exact : {true, false}) {
    std::multimap<std::string, std::size_t> free;  // Equal names keep their order.
    for (std::size_t i = 0; i < taken.size(); ++i) {
      if (!taken[i]) free.emplace(exact ? dialect.header[i] : loosely(dialect.header[i]), i);
    }
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const std::string name = exact ? schema.columns[i].name : loosely(schema.columns[i].name);
      const auto found = free.lower_bound(name);
      if (fields[i] || found == free.end() || found->first != name) continue;
      fields[i] = found->second;
      taken[found->second] = true;
      free.erase(found);
    }
  }
  return fields;
}

Fields match_by_position(const Schema& schema, CsvDialect& dialect, bool labelled) {
  const std::size_t all = schema.columns.size();
  const std::size_t unlabelled = all - schema.count(ColumnKind::label);
  // Empty fields at the end are a stray separator only if the schema has no use for them.
  const std::size_t wanted = dialect.fields >= all || labelled ? all : unlabelled;
  if (wanted < dialect.columns || wanted > dialect.fields) {
    throw BadRow{dialect.data.line - (dialect.header.empty() ? 0 : 1),
                 {},
                 fmt::format("{} fields, but the training data has {}{}", dialect.columns, all,
                             labelled ? "" : " with its label")};
  }
  dialect.columns = wanted;
  Fields fields(all);
  for (std::size_t i = 0, field = 0; i < all; ++i) {
    if (wanted == all || schema.columns[i].kind != ColumnKind::label) fields[i] = field++;
  }
  return fields;
}

bool is_empty(std::string_view field) { return trimmed(field).empty(); }

}  // namespace

std::string CsvLayout::describe_field(std::size_t field) const {
  const bool has_name = field < dialect.header.size() && !dialect.header[field].empty();
  return fmt::format("column {}{}", field + 1,
                     has_name ? " (" + in_quotes(dialect.header[field]) + ")" : "");
}

CsvLayout match_columns(const Schema& schema, CsvDialect dialect, bool labelled) {
  const Fields fields = schema.has_names() && !dialect.header.empty()
                            ? match_by_name(schema, dialect)
                            : match_by_position(schema, dialect, labelled);
  CsvLayout layout{std::move(dialect)};
  layout.origins.resize(layout.dialect.fields);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const auto& [name, kind, origin] = schema.columns[i];
    if (kind == ColumnKind::ignored ||
        (!labelled && (kind == ColumnKind::label || kind == ColumnKind::weight)))
      continue;
    if (!fields[i]) {
      throw BadRow{
          layout.dialect.data.line - 1,
          {},
          fmt::format("the header has no column {}, which the training data has", in_quotes(name))};
    }
    layout.origins[*fields[i]] = origin;
    if (kind == ColumnKind::number) layout.numbers.push_back(*fields[i]);
    if (kind == ColumnKind::category) layout.categories.push_back(*fields[i]);
    if (kind == ColumnKind::label) layout.label = fields[i];
    if (kind == ColumnKind::weight) layout.weight = fields[i];
  }
  return layout;
}

void CsvReader::read_numbers(std::span<float> numbers) const {
  const std::string_view* const fields = splitter_.fields().data();
  const char* const decimals = layout_.dialect.decimals.data();
  const double* const origins = layout_.origins.data();
  for (float* out = numbers.data(); const std::size_t field : layout_.numbers) {
    std::string_view cell = fields[field];
    if (cell.starts_with(' ')) cell.remove_prefix(1);
    float value = kMissing;
    const bool is_read =
        cell.empty() || (origins[field] == 0 && parse_short_number(cell, decimals[field], value));
    *out++ = is_read ? value : number(field);
  }
}

float CsvReader::number(std::size_t field) const {
  const std::string_view cell = trimmed(splitter_.fields()[field]);
  const auto value = parse_number(cell, layout_.dialect.decimals[field]);
  if (!value) {
    if (is_missing(cell)) return kMissing;
    refuse(
        field,
        fmt::format("{} is not a number. If the column holds categories, train with --categorical",
                    in_quotes(cell)));
  }
  if (std::abs(*value) > kLargestNumber)
    refuse(field, fmt::format("{} is too large to learn from", in_quotes(cell)));
  return static_cast<float>(*value - layout_.origins[field]);
}

bool CsvReader::next(Row& row) {
  do {
    if (!splitter_.next()) return false;
  } while (!is_row());
  const auto fields = splitter_.fields();
  if (fields.size() != layout_.dialect.columns) check_width();

  row.numbers.resize(layout_.numbers.size());
  read_numbers(row.numbers);
  row.ids.resize(layout_.categories.size());
  for (std::size_t i = 0; i < row.ids.size(); ++i) {
    row.ids[i] = category_id(fields[layout_.categories[i]], i);
  }
  if (layout_.label) row.label = trimmed(fields[*layout_.label]);
  if (layout_.weight) {
    const char decimal = layout_.dialect.decimals[*layout_.weight];
    row.weight = parse_number(trimmed(fields[*layout_.weight]), decimal).value_or(-1);
    if (!(row.weight >= 0 && row.weight <= kLargestNumber)) {
      refuse(*layout_.weight,
             fmt::format("{} is not a weight from 0 to 1e38", in_quotes(fields[*layout_.weight])));
    }
  }
  return true;
}

// Files that were joined with cat repeat their header, perhaps with a byte-order mark before it.
bool CsvReader::is_row() {
  const auto fields = splitter_.fields();
  const std::vector<std::string>& header = layout_.dialect.header;
  if (header.size() > 1 && fields.size() >= header.size() &&
      std::equal(
          header.rbegin(), header.rend() - 1, fields.rend() - std::ssize(header),
          [](const std::string& name, std::string_view field) { return name == trimmed(field); }) &&
      trimmed(fields.front()).ends_with(header.front()) && !parse_number(header.back(), '.')) {
    warnings_.repeated_headers.add(line());
    return false;
  }
  if (std::ranges::all_of(fields, is_empty)) {
    // pandas writes a missing value in a file of one column as "".
    if (layout_.dialect.fields == 1 && splitter_.has_seen_quotes() && fields.size() == 1 &&
        splitter_.bytes() > 2)
      return true;
    if (fields.size() > 1) warnings_.empty_rows.add(line());
    return false;
  }
  if (splitter_.lines() > 1) warnings_.long_rows.add(line());
  return true;
}

void CsvReader::check_width() const {
  const auto fields = splitter_.fields();
  const CsvDialect& dialect = layout_.dialect;
  if (fields.size() == dialect.fields &&
      std::ranges::all_of(fields.subspan(dialect.columns), is_empty))
    return;
  refuse(std::min(fields.size(), dialect.columns),
         fmt::format("{} field{}, but {} {}", fields.size(), fields.size() == 1 ? "" : "s",
                     dialect.header.empty() ? "the other rows have" : "the header has",
                     dialect.columns));
}

void CsvReader::refuse(std::size_t field, std::string what) const {
  throw BadRow{line(), layout_.describe_field(field), std::move(what)};
}

}  // namespace shardwell::data
