#include "data/formats/column_kinds.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <set>

#include "data/formats/cells.h"
#include "data/formats/column_guess.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

using GivenKinds = std::vector<std::optional<ColumnKind>>;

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

std::size_t default_label(const GivenKinds& given, const Schema& schema) {
  for (const std::string& name : label_names()) {
    if (const auto column = named(schema, name); column && !given[*column]) return *column;
  }
  std::size_t column = given.size() - 1;
  while (column > 0 &&
         (given[column] == ColumnKind::ignored || given[column] == ColumnKind::weight))
    --column;
  return column;
}

/// What the flags say, and which columns are the label and pandas' index.
GivenKinds given_kinds(const std::filesystem::path& path, const Schema& schema,
                       const ColumnChoices& choices) {
  GivenKinds given(schema.columns.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const std::string& name = schema.columns[i].name;
    if (name.starts_with("__index_level_") ||
        (i == 0 && (name == "Unnamed: 0" || (name.empty() && schema.has_names()))))
      given[i] = ColumnKind::ignored;
  }
  for (const auto& [flag, kind, list] : choices) {
    const std::vector<std::size_t> columns = select(path, schema, flag, list);
    if (columns.size() > 1 && (kind == ColumnKind::label || kind == ColumnKind::weight))
      throw Error(ErrorCategory::usage, fmt::format("--{}: name one column", flag));
    for (const std::size_t column : columns) given[column] = kind;
  }
  if (std::ranges::count(given, ColumnKind::label) == 0)
    given[default_label(given, schema)] = ColumnKind::label;
  if (std::ranges::count(choices, ColumnKind::weight, &ColumnChoice::kind) >
      std::ranges::count(given, ColumnKind::weight))
    throw Error(ErrorCategory::usage, "--weight: that column is the label");
  return given;
}

/// The first rows by column, which are the same in any format.
struct Sample {
  std::vector<Cells> columns;
  std::size_t rows = 0;
  bool is_whole_file = false;
  std::optional<BadRow> first_fault{};
};

// A column that has told nothing so far gets the first telling cells from further on.
Sample sample_of(const Source& source, const GivenKinds& given) {
  constexpr std::size_t kRows = 10'000;
  constexpr std::size_t kBytes = std::size_t{32} << 20U;
  constexpr std::size_t kFurtherRows = 1'000'000;
  const Dialect& dialect = source.table->dialect;
  std::vector<FieldUse> uses;
  for (const auto kind : given)
    uses.push_back(kind == ColumnKind::ignored ? FieldUse::none : FieldUse::text);
  const auto records = source.records(uses, dialect.data);
  Sample sample{std::vector<Cells>(given.size())};
  Record record;
  const auto next = [&] {
    for (;;) try {
        if (!records->next(record)) return false;
        if (record.cells.size() >= given.size() && !repeats_header(record, dialect) &&
            !has_no_values(record))
          return true;
      } catch (const BadRow& bad) {
        if (!bad.can_be_skipped) throw;
        if (!sample.first_fault) sample.first_fault = bad;
      }
  };
  for (std::size_t bytes = 0;
       sample.rows < kRows && bytes < kBytes && !(sample.is_whole_file = !next()); ++sample.rows) {
    for (std::size_t i = 0; i < given.size(); ++i)
      bytes +=
          sizeof(std::string) + sample.columns[i].emplace_back(trimmed(record.cells[i])).size();
  }
  std::map<std::size_t, int> wanted;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i].value_or(ColumnKind::time) == ColumnKind::time &&
        std::ranges::none_of(sample.columns[i], is_telling))
      wanted[i] = 100;
  }
  for (std::size_t row = 0; !wanted.empty() && row < kFurtherRows && next(); ++row) {
    for (auto& [i, count] : wanted) {
      if (const auto cell = trimmed(record.cells[i]); is_telling(cell) && count-- > 0)
        sample.columns[i].emplace_back(cell);
    }
    std::erase_if(wanted, [](const auto& column) { return column.second <= 0; });
  }
  return sample;
}

std::vector<std::string> describe_columns(const Schema& schema, const Sample& sample,
                                          const ColumnChoices& choices) {
  constexpr std::array kTitles{"numbers", "categories", "label",
                               "weight",  "ignored",    "codes, as numbers and categories",
                               "times",   "lists",      "texts"};
  std::map<ColumnKind, std::vector<std::size_t>> by_kind;
  std::set<std::string> missing;
  for (std::size_t i = 0; i < schema.columns.size(); ++i) {
    by_kind[schema.columns[i].kind].push_back(i);
    for (const std::string& cell : sample.columns[i]) {
      if (schema.columns[i].inputs() > 0 && is_missing(cell)) missing.insert(in_quotes(cell));
    }
  }
  std::vector<std::string> lines;
  lines.reserve(by_kind.size());
  for (const auto& [kind, columns] : by_kind) {
    lines.push_back(fmt::format("{}: {}{}", kTitles.at(static_cast<std::size_t>(kind)),
                                schema.has_names()   ? ""
                                : columns.size() > 1 ? "columns "
                                                     : "column ",
                                list_of(schema, columns)));
  }
  if (std::ranges::count(choices, ColumnKind::label, &ColumnChoice::kind) == 0 &&
      std::ranges::none_of(label_names(),
                           [&](const auto& name) { return named(schema, name).has_value(); })) {
    lines.push_back(
        fmt::format("the last column {}was taken for the label: --label names another",
                    schema.columns.back().kind == ColumnKind::label ? "" : "that is left "));
  }
  if (!missing.empty())
    lines.push_back(fmt::format("missing values: {}", fmt::join(missing, ", ")));
  return lines;
}

}  // namespace

std::vector<std::string> label_names() { return {"label", "target", "class", "y"}; }

InferredSchema infer_columns(const Source& source, bool is_only_file, const ColumnChoices& choices,
                             DateOrder date_order) {
  const Dialect& dialect = source.table.value().dialect;
  const std::filesystem::path& path = source.file.path;
  InferredSchema inferred{
      {FileFormat::table, std::vector<Column>(dialect.columns), dialect.separator,
       std::ranges::count(dialect.decimals, ',') > 0 ? ',' : '.', dialect.takes_quotes}};
  Schema& schema = inferred.schema;
  for (std::size_t i = 0; i < dialect.header.size(); ++i)
    schema.columns[i].name = dialect.header[i];
  const GivenKinds given = given_kinds(path, schema, choices);
  const Sample sample = sample_of(source, given);
  if (sample.first_fault && given.size() == 1) throw BadRow(*sample.first_fault);
  if (is_only_file && sample.rows == 0 && !sample.first_fault)
    bad_input(path, "the file holds no rows");

  const Cells& labels = sample.columns[static_cast<std::size_t>(
      std::ranges::find(given, ColumnKind::label) - given.begin())];
  for (std::size_t i = 0; i < given.size(); ++i) {
    Column& column = schema.columns[i];
    const Cells& cells = sample.columns[i];
    column.kind =
        given[i] ? *given[i] : guess_kind(column.name, cells, dialect.decimals[i], labels);
    if (!given[i] && column.kind == ColumnKind::category && hardly_repeats(cells)) {
      if (is_only_file && sample.is_whole_file)
        column.kind = ColumnKind::ignored;
      else
        inferred.maybe_unique.push_back(i);
    }
    if (column.kind == ColumnKind::time) column.date_order = date_order;
    if (fit_column(column, cells, dialect.decimals[i])) continue;
    bad_input(path, fmt::format("{} has dates whose day and month cannot be told apart. Pass "
                                "--dates day-first or month-first",
                                dialect.describe_field(i)));
  }
  if (schema.total(&Column::inputs) == 0) {
    bad_input(path,
              given.size() == 1
                  ? "it has one column only. Pass --separator if its own is unusual"
                  : "no column is left to learn from. Row counters and ids that never repeat are "
                    "ignored, unless --numeric or --categorical names them");
  }
  inferred.lines = describe_columns(schema, sample, choices);
  return inferred;
}

}  // namespace shardwell::data
