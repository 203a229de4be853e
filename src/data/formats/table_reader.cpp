#include "data/formats/table_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "data/formats/cells.h"
#include "data/formats/dates.h"

namespace shardwell::data {
namespace {

using Fields = std::vector<std::optional<std::size_t>>;  // By column of the schema.

Fields match_by_name(const Schema& schema, const Dialect& dialect) {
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

Fields match_by_position(const Schema& schema, Dialect& dialect, bool labelled) {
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

bool is_empty(std::string_view cell) { return cell.data() != nullptr && trimmed(cell).empty(); }

/// On a few digits, this loop is faster than the general parser.
bool read_small_count(std::string_view cell, double& value) {
  if (cell.size() > 6) return false;
  std::uint32_t count = 0;
  for (const char c : cell) {
    if (c < '0' || c > '9') return false;
    count = 10 * count + static_cast<std::uint32_t>(c - '0');
  }
  value = count;
  return true;
}

/// Reads the cells of one record.
struct CellParser {
  const Dialect& dialect;
  const Record& record;
  Row& row;

  [[noreturn]] void refuse(std::size_t field, std::string what) const {
    throw BadRow{record.begin.line, dialect.describe_field(field), std::move(what)};
  }

  void check_width() const {
    const std::size_t fields = record.cells.size();
    if (fields == dialect.columns ||
        (fields == dialect.fields &&
         std::ranges::all_of(record.cells.subspan(dialect.columns), is_empty)))
      return;
    refuse(std::min(fields, dialect.columns),
           fmt::format("{} field{}, but {} {}", fields, fields == 1 ? "" : "s",
                       dialect.header.empty() ? "the other rows have" : "the header has",
                       dialect.columns));
  }

  /// NaN if it is missing, and nothing for a word.
  [[nodiscard]] std::optional<double> number(std::size_t field) const {
    const std::string_view cell = trimmed(record.cells[field]);
    const auto value = cell.data() == nullptr ? record.numbers[field]
                                              : parse_number(cell, dialect.decimals[field]);
    if (value && std::abs(*value) > kLargestNumber)
      refuse(field, fmt::format("{} is too large to learn from",
                                in_quotes(cell.empty() ? fmt::to_string(*value) : cell)));
    return !value && is_missing(cell) ? kMissing : value;
  }

  /// Reads the cells that most tables are made of, faster than `number` does.
  [[nodiscard]] bool read_plain_number(std::size_t field, double& value) const {
    const std::string_view cell = record.cells[field];
    if (cell.empty()) {
      value = cell.data() == nullptr ? record.numbers[field] : kMissing;
    } else if (!read_small_count(cell, value) &&
               !parse_plain_number(trimmed(cell), dialect.decimals[field], value)) {
      return false;
    }
    return !(std::abs(value) > kLargestNumber);
  }

  void add_number(std::size_t field, const Column& column) const {
    if (double plain = 0; read_plain_number(field, plain))
      return row.numbers.push_back(static_cast<float>(plain - column.origin));
    const auto value = number(field);
    if (!value) {
      refuse(field,
             in_quotes(trimmed(record.cells[field])) +
                 " is not a number. If the column holds categories, train with --categorical");
    }
    row.numbers.push_back(static_cast<float>(*value - column.origin));
  }

  void add_time(std::size_t field, const Column& column) const {
    const std::string_view cell = trimmed(record.cells[field]);
    const auto time = parse_time(cell, column.date_order);
    if (!time && !is_missing(cell)) {
      refuse(field, in_quotes(cell) + (is_time(cell)
                                           ? " may have its day and month in another order. Pass "
                                             "--dates day-first or month-first"
                                           : " is not a date or a time. If the column holds "
                                             "categories, train with --categorical"));
    }
    const auto [seconds, weekday, month, hour] = time.value_or(Time{});
    row.numbers.push_back(time ? static_cast<float>(seconds - column.origin) : kMissing);
    for (const unsigned part : {weekday, month, hour})
      row.ids.push_back(category_id(time ? fmt::format_int(part).c_str() : "", row.ids.size()));
  }

  void add_bag(std::size_t field, const Column& column, std::size_t model_field) const {
    const std::size_t before = row.ids.size();
    (column.kind == ColumnKind::list ? append_items : append_words)(trimmed(record.cells[field]),
                                                                    model_field, row.ids);
    row.bag_sizes.push_back(static_cast<std::uint32_t>(row.ids.size() - before));
  }
};

class TableReader final : public RowReader {
 public:
  TableReader(std::unique_ptr<RecordReader> records, const TableLayout& layout)
      : records_(std::move(records)), layout_(layout) {}

  bool next(Row& row) override {
    for (Record record; records_->next(record);) {
      const std::uint64_t line = record.begin.line;
      if (repeats_header(record, layout_.dialect)) {
        warnings_.repeated_headers.add(line);
      } else if (has_no_values(record) &&
                 (layout_.label || record.cells.size() != layout_.dialect.fields)) {
        warnings_.empty_rows.add(line);
      } else {
        if (record.end.line > line + 1) warnings_.long_rows.add(line);
        layout_.parse(record, row);
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] TextPosition end() const override { return records_->end(); }
  [[nodiscard]] ParseWarnings warnings() const override { return warnings_; }

 private:
  std::unique_ptr<RecordReader> records_;
  const TableLayout& layout_;
  ParseWarnings warnings_;
};

}  // namespace

std::string loosely(const std::string& name) {
  std::string key = folded(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

std::vector<FieldUse> TableLayout::uses() const {
  std::vector<FieldUse> uses(dialect.fields);
  for (const auto& [field, column] : inputs)
    uses[field] = column.kind == ColumnKind::number ? FieldUse::number : FieldUse::text;
  if (label) uses[*label] = FieldUse::text;
  if (weight) uses[*weight] = FieldUse::number;
  return uses;
}

void TableLayout::parse(const Record& record, Row& row) const {
  const CellParser parser{dialect, record, row};
  parser.check_width();
  row.line = record.begin.line;
  row.numbers.clear();
  row.ids.clear();
  row.bag_sizes.clear();
  for (std::size_t model_field = 0; const auto& [field, column] : inputs) {
    if (column.kind == ColumnKind::category) {
      const std::uint64_t id = category_id(record.cells[field], model_field++);
      row.ids.push_back(id);  // GCC does not inline the overload for a temporary here.
      continue;
    }
    if (column.kind == ColumnKind::time) {
      parser.add_time(field, column);
    } else if (column.bags() > 0) {
      parser.add_bag(field, column, model_field++);
    } else {
      parser.add_number(field, column);
      if (column.kind == ColumnKind::code)
        row.ids.push_back(category_id(record.cells[field], model_field));
    }
    model_field += column.ids();
  }
  if (label) row.label = trimmed(record.cells[*label]);
  if (!weight) return;
  row.weight = parser.number(*weight).value_or(-1);
  if (!(row.weight >= 0)) parser.refuse(*weight, "it is not a weight from 0 to 1e38");
}

TableLayout match_columns(const Schema& schema, Dialect dialect, bool labelled,
                          DateOrder date_order) {
  const Fields fields = schema.has_names() && !dialect.header.empty()
                            ? match_by_name(schema, dialect)
                            : match_by_position(schema, dialect, labelled);
  TableLayout layout{std::move(dialect)};
  for (std::size_t i = 0; i < fields.size(); ++i) {
    Column column = schema.columns[i];
    if (column.inputs() == 0 && (!labelled || column.kind == ColumnKind::ignored)) continue;
    if (!fields[i]) {
      throw BadRow{std::max<std::uint64_t>(1, layout.dialect.data.line - 1),
                   {},
                   fmt::format("the header has no column {}, which the training data has",
                               in_quotes(column.name))};
    }
    if (date_order != DateOrder::unknown) column.date_order = date_order;
    if (column.kind == ColumnKind::label) layout.label = fields[i];
    if (column.kind == ColumnKind::weight) layout.weight = fields[i];
    if (column.inputs() > 0) layout.inputs.emplace_back(*fields[i], std::move(column));
  }
  std::ranges::stable_partition(layout.inputs,
                                [](const auto& input) { return input.second.bags() == 0; });
  return layout;
}

bool repeats_header(const Record& record, const Dialect& dialect) {
  const std::vector<std::string>& header = dialect.header;
  return header.size() > 1 && record.cells.size() >= header.size() && record.numbers.empty() &&
         std::equal(header.rbegin(), header.rend() - 1, record.cells.rend() - std::ssize(header),
                    [](const std::string& name, std::string_view cell) {
                      return name == trimmed(cell);
                    }) &&
         trimmed(record.cells.front()).ends_with(header.front()) &&
         !parse_number(header.back(), '.');
}

bool has_no_values(const Record& record) { return std::ranges::all_of(record.cells, is_empty); }

std::unique_ptr<RowReader> read_table(std::unique_ptr<RecordReader> records,
                                      const TableLayout& layout) {
  return std::make_unique<TableReader>(std::move(records), layout);
}

}  // namespace shardwell::data
