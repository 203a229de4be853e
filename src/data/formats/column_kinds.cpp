#include "data/formats/column_kinds.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include "data/features/scaling.h"
#include "data/formats/cells.h"
#include "data/formats/row.h"
#include "data/io/input_file.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

std::string name_or_position(const Schema& schema, std::size_t column) {
  const std::string& name = schema.columns[column].name;
  return name.empty() ? std::to_string(column + 1) : in_quotes(name);
}

std::string list_of(const Schema& schema, std::span<const std::size_t> columns) {
  constexpr std::size_t kMostShown = 20;
  std::vector<std::string> names;
  for (const std::size_t column : columns.first(std::min(columns.size(), kMostShown))) {
    names.push_back(name_or_position(schema, column));
  }
  return fmt::format(
      "{}{}", fmt::join(names, ", "),
      columns.size() > kMostShown ? fmt::format(" and {} more", columns.size() - kMostShown) : "");
}

std::optional<std::size_t> named(const Schema& schema, std::string_view name) {
  const auto& columns = schema.columns;
  auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end()) {
    found =
        std::ranges::find(columns, folded(name), [](const Column& c) { return folded(c.name); });
  }
  if (found == columns.end() || name.empty()) return std::nullopt;
  return found - columns.begin();
}

std::optional<std::size_t> position_in(const Schema& schema, std::string_view text) {
  std::size_t position = 0;
  const char* const end = text.data() + text.size();
  const bool fits = std::from_chars(text.data(), end, position).ptr == end && position >= 1 &&
                    position <= schema.columns.size();
  return fits ? std::optional(position - 1) : std::nullopt;
}

/// The columns that a flag's value names.
std::vector<std::size_t> select(const std::filesystem::path& path, const Schema& schema,
                                std::string_view flag, std::string_view list) {
  if (const auto whole = named(schema, list)) return {*whole};
  std::vector<std::size_t> columns;
  for (std::size_t begin = 0, end = 0; begin <= list.size(); begin = end + 1) {
    end = std::min(list.size(), list.find(',', begin));
    const std::string_view item = trimmed(list.substr(begin, end - begin));
    const std::size_t dash = item.find('-');
    auto first = named(schema, item);
    auto last = first;
    if (!first) {
      first = position_in(schema, item.substr(0, dash));
      last = position_in(schema, item.substr(dash + 1));
    }
    if (!first || !last || *first > *last) {
      std::vector<std::size_t> all(schema.columns.size());
      std::iota(all.begin(), all.end(), 0);
      throw Error(
          ErrorCategory::usage,
          fmt::format("--{}: {} has no column {}. It has {}", flag, path.string(), in_quotes(item),
                      schema.has_names()
                          ? list_of(schema, all)
                          : fmt::format("no header, and the positions 1 to {}", all.size())));
    }
    for (std::size_t column = *first; column <= *last; ++column) columns.push_back(column);
  }
  return columns;
}

/// "user_id", "userId", "ID", "zip code", "item"; not "paid" or "item_count".
bool is_id_name(const std::string& name) {
  constexpr auto kLastWords = std::to_array<std::string_view>(
      {"id", "uid", "uuid", "guid", "key", "code", "hash", "sku", "zip", "zipcode", "postcode"});
  constexpr auto kThings = std::to_array<std::string_view>(
      {"user", "item", "movie", "product", "customer", "ad", "store", "session", "device"});
  const std::string lower = folded(name);
  const std::string_view last_word = std::string_view(lower).substr(lower.find_last_of("_-. ") + 1);
  const bool is_camel = name.size() > 2 && (name.ends_with("Id") || name.ends_with("ID")) &&
                        std::islower(static_cast<unsigned char>(name[name.size() - 3])) != 0;
  return is_camel || lower.starts_with("id_") || std::ranges::count(kLastWords, last_word) > 0 ||
         std::ranges::any_of(kThings, [&](std::string_view thing) {
           return lower == thing || lower == std::string(thing) + "id";
         });
}

/// Whether the values could be dates from 1990 to 2040: as 20240131, or in seconds to nanoseconds.
bool are_times(double least, double most) {
  for (const double unit : {1.0, 1e3, 1e6, 1e9}) {
    if (least >= 6.3e8 * unit && most <= 2.3e9 * unit) return true;
  }
  return least >= 1990e4 && most <= 2040e4;
}

// No measurement has fifteen digits. Large ones do not repeat either, unless they are round.
bool are_id_values(std::vector<double> values) {
  if (values.empty()) return false;
  for (double& value : values) value = std::abs(value);
  std::ranges::sort(values);
  const double median = values[values.size() / 2];
  if (median < 1e6 || are_times(values.front(), values.back())) return false;
  const auto round = std::ranges::count_if(values, [](double v) { return std::fmod(v, 10) == 0; });
  const auto distinct = std::unique(values.begin(), values.end()) - values.begin();
  return median >= 1e15 ||
         (10 * distinct < 9 * std::ssize(values) && 2 * round < std::ssize(values));
}

ColumnKind kind_of(const CsvSample& sample, std::size_t column, const std::string& name) {
  std::vector<double> values;
  std::size_t words = 0;
  bool are_whole = true;
  bool are_padded = false;
  for (const auto& row : sample.rows) {
    const std::string& cell = row[column];
    if (is_missing(cell) || cell == name) continue;
    if (const auto value = parse_number(cell, sample.dialect.decimals[column])) {
      values.push_back(*value);
      are_whole = are_whole && *value == std::floor(*value);
      are_padded = are_padded || (cell.size() > 2 && cell[0] == '0' &&
                                  cell.find_first_not_of("0123456789") == std::string::npos);
    } else {
      ++words;
    }
  }
  if (are_whole && (are_padded || is_id_name(name) || are_id_values(values)))
    return ColumnKind::category;
  // A few words among numbers are mistakes, which reading the column as numbers brings to light.
  const bool are_few = words <= std::max<std::size_t>(1, values.size() / 20) || !are_whole;
  return words == 0 || (are_few && words < values.size()) ? ColumnKind::number
                                                          : ColumnKind::category;
}

double origin_of(const CsvSample& sample, std::size_t column) {
  std::vector<double> values;
  for (const auto& row : sample.rows) {
    const auto value = parse_number(row[column], sample.dialect.decimals[column]);
    if (value && std::abs(*value) <= kLargestNumber) values.push_back(*value);
  }
  return origin_for(std::move(values));
}

bool hardly_repeats(const CsvSample& sample, std::size_t column) {
  std::set<std::string_view> cells;
  std::size_t repeats = 0;
  for (const auto& row : sample.rows) {
    if (!cells.insert(row[column]).second && 100 * ++repeats >= sample.rows.size()) return false;
  }
  return sample.rows.size() >= 100;
}

std::size_t default_label(const std::vector<std::optional<ColumnKind>>& given,
                          const Schema& schema) {
  for (const std::string& name : label_names()) {
    if (const auto column = named(schema, name); column && !given[*column]) return *column;
  }
  std::size_t column = given.size() - 1;
  while (column > 0 &&
         (given[column] == ColumnKind::ignored || given[column] == ColumnKind::weight))
    --column;
  return column;
}

}  // namespace

std::vector<std::string> label_names() { return {"label", "target", "class", "y"}; }

Schema infer_schema(const std::filesystem::path& path, const CsvSample& sample, bool is_all_data,
                    const ColumnOptions& choices) {
  const CsvDialect& dialect = sample.dialect;
  Schema schema{.columns = std::vector<Column>(dialect.columns), .separator = dialect.separator};
  if (std::ranges::count(dialect.decimals, ',') > 0) schema.decimal = ',';
  for (std::size_t i = 0; i < dialect.header.size(); ++i)
    schema.columns[i].name = dialect.header[i];

  std::vector<std::optional<ColumnKind>> given(dialect.columns);
  const auto give = [&](std::string_view flag, std::string_view list, ColumnKind kind) {
    const std::vector<std::size_t> columns = select(path, schema, flag, list);
    if (columns.size() > 1 && (kind == ColumnKind::label || kind == ColumnKind::weight)) {
      throw Error(ErrorCategory::usage, fmt::format("--{}: name one column", flag));
    }
    for (const std::size_t column : columns) given[column] = kind;
  };
  for (const std::string& list : choices.categorical)
    give("categorical", list, ColumnKind::category);
  for (const std::string& list : choices.numeric) give("numeric", list, ColumnKind::number);
  for (const std::string& list : choices.ignored) give("ignore", list, ColumnKind::ignored);
  if (choices.weight) give("weight", *choices.weight, ColumnKind::weight);
  if (choices.label) {
    give("label", *choices.label, ColumnKind::label);
  } else {
    given[default_label(given, schema)] = ColumnKind::label;
  }
  if (choices.weight && std::ranges::count(given, ColumnKind::weight) == 0) {
    throw Error(ErrorCategory::usage, "--weight: that column is the label");
  }

  for (std::size_t i = 0; i < given.size(); ++i) {
    auto& [name, kind, origin] = schema.columns[i];
    kind = given[i] ? *given[i] : kind_of(sample, i, name);
    const bool is_index = i == 0 && (name == "Unnamed: 0" || (name.empty() && schema.has_names()));
    const bool names_rows =
        kind == ColumnKind::category && is_all_data && hardly_repeats(sample, i);
    if (!given[i] && (is_index || names_rows)) kind = ColumnKind::ignored;
    if (kind == ColumnKind::number) origin = origin_of(sample, i);
  }
  if (schema.count(ColumnKind::number) + schema.count(ColumnKind::category) == 0) {
    bad_input(path, given.size() == 1
                        ? "it has one column only. Pass --separator if its own is unusual"
                        : "no column is left to learn from. One whose values never repeat is "
                          "ignored, unless --categorical names it");
  }
  return schema;
}

std::vector<std::string> describe_columns(const Schema& schema, const CsvSample& sample,
                                          const ColumnOptions& choices) {
  constexpr std::array kTitles{"numbers", "categories", "label", "weight", "ignored"};
  std::array<std::vector<std::size_t>, kTitles.size()> by_kind;
  std::vector<std::size_t> unique;
  for (std::size_t i = 0; i < schema.columns.size(); ++i) {
    by_kind.at(static_cast<std::size_t>(schema.columns[i].kind)).push_back(i);
    if (schema.columns[i].kind == ColumnKind::category && hardly_repeats(sample, i))
      unique.push_back(i);
  }
  std::vector<std::string> lines;
  for (std::size_t kind = 0; kind < by_kind.size(); ++kind) {
    if (by_kind.at(kind).empty()) continue;
    lines.push_back(fmt::format("{}: {}{}", kTitles.at(kind),
                                schema.has_names()            ? ""
                                : by_kind.at(kind).size() > 1 ? "columns "
                                                              : "column ",
                                list_of(schema, by_kind.at(kind))));
  }
  if (!choices.label && std::ranges::none_of(label_names(), [&](const auto& name) {
        return named(schema, name).has_value();
      })) {
    lines.push_back(
        fmt::format("the last column {}was taken for the label: --label names another",
                    schema.columns.back().kind == ColumnKind::label ? "" : "that is left "));
  }
  if (!unique.empty()) {
    lines.push_back(
        fmt::format("hardly a value repeats in the first {} rows of {}: consider --ignore",
                    sample.rows.size(), list_of(schema, unique)));
  }
  return lines;
}

}  // namespace shardwell::data
