#include "data/formats/source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "data/formats/cells.h"
#include "data/formats/column_kinds.h"
#include "data/formats/csv_records.h"
#include "data/formats/libsvm_reader.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

constexpr std::size_t kHeadForSchema = std::size_t{1} << 20U;
constexpr std::size_t kHeadForDialect = std::size_t{64} << 10U;

LineReader lines_of(const DataFile& file, TextPosition begin, std::uint64_t end) {
  return file.has_lines() ? LineReader(file, begin, end) : LineReader("", begin);
}

/// A source whose layout has only its dialect. Nothing if the file is empty.
std::optional<Source> inspect(const DataFile& file, std::size_t head_bytes, const TextOptions& text,
                              const ExpectedColumns& expected) {
  if (file.container != Container::text) {
    const auto [names, row_groups] = read_typed_header(file, lines_of(file, {}, kNoEnd));
    if (names.empty()) return std::nullopt;
    return Source{
        file, TableLayout{{',', names, names.size(), names.size(), std::vector(names.size(), '.')}},
        false, row_groups};
  }
  const FileHead head = read_head(file, head_bytes);
  if (head.text.find_first_not_of(" \t\r\n") == std::string::npos) return std::nullopt;
  if (expected.schema != nullptr && expected.schema->format == FileFormat::libsvm)
    return Source{file, {}, expected.schema->count(ColumnKind::weight) > 0};
  const LineFormat format = text.separator ? LineFormat::other : line_format_of(head.text);
  if (format != LineFormat::other) return Source{file, {}, format == LineFormat::weighted_libsvm};
  return Source{file, TableLayout{infer_dialect(head, text, expected)}};
}

std::string describe(const Source& source) {
  constexpr std::array kNames{"CSV", "JSON lines", "Parquet", "Feather"};
  const DataFile& file = source.file;
  std::vector<std::string> facts{source.table ? kNames.at(static_cast<std::size_t>(file.container))
                                              : "LIBSVM"};
  if (!file.compression.empty()) facts.push_back(file.compression);
  if (file.has_lines()) facts.push_back(file.encoding.empty() ? "UTF-8" : file.encoding);
  if (source.has_weights) facts.emplace_back("labels with weights");
  if (source.table && file.container == Container::text) {
    const Dialect& dialect = source.table->dialect;
    const char separator = dialect.separator;
    facts.push_back("separator " + (separator == '\t' ? "tab"
                                    : separator < ' ' ? fmt::format("\\{:03o}", int{separator})
                                                      : in_quotes({&separator, 1})));
    if (std::ranges::count(dialect.decimals, ',') > 0) facts.emplace_back("decimal commas");
    if (dialect.has_quotes) facts.emplace_back("quoted fields");
    if (!dialect.takes_quotes) facts.emplace_back("quotes as text");
    facts.emplace_back(dialect.header.empty() ? "no header" : "a header");
    if (const auto lines = dialect.title_lines; lines > 0)
      facts.push_back(fmt::format("{} line{} of title passed over", lines, lines == 1 ? "" : "s"));
  }
  return fmt::to_string(fmt::join(facts, ", "));
}

}  // namespace

std::unique_ptr<RecordReader> Source::records(std::vector<FieldUse> uses, TextPosition begin,
                                              std::uint64_t end) const {
  const Dialect& dialect = table.value().dialect;
  if (file.container != Container::text)
    return open_typed_records(file, dialect.header, std::move(uses), lines_of(file, begin, end),
                              end);
  return std::make_unique<CsvRecords>(lines_of(file, begin, end), dialect.separator,
                                      dialect.takes_quotes);
}

std::unique_ptr<RowReader> Source::rows(TextPosition begin, std::uint64_t end) const {
  if (table) return read_table(records(table->uses(), begin, end), *table);
  return std::make_unique<LibsvmReader>(lines_of(file, begin, end), has_weights);
}

std::string Source::describe_label() const {
  return table ? table->dialect.describe_field(table->label.value()) : "column 1";
}

void ParseWarningReport::add(const DataFile& file, const ParseWarnings& warnings,
                             std::uint64_t first_line) {
  const std::array found{warnings.empty_rows, warnings.repeated_headers, warnings.long_rows};
  for (std::size_t i = 0; i < found.size(); ++i) {
    auto& [count, place] = kinds_.at(i);
    if (count == 0) place = file.place(first_line + found.at(i).first_line);
    count += found.at(i).count;
  }
}

void ParseWarningReport::tell(const Logger& logger) const {
  constexpr std::array kWords{"rows with no values, passed over",
                              "repeats of the header, passed over",
                              "rows that span lines inside quotes (see --quotes)"};
  for (std::size_t i = 0; i < kinds_.size(); ++i) {
    const auto& [count, place] = kinds_.at(i);
    if (count > 0) logger(fmt::format("{}: {}, the first at {}", kWords.at(i), count, place));
  }
}

InferredSchema infer_schema(std::span<const DataFile> files, const TextOptions& text,
                            const ColumnChoices& columns) {
  const DataFile& file = *std::ranges::max_element(files, {}, [](const DataFile& each) {
    return std::min<std::uint64_t>(each.size, kHeadForDialect);
  });
  ExpectedColumns expected{label_names()};
  for (const ColumnChoice& choice : columns) {
    if (choice.kind == ColumnKind::label) expected.names.push_back(choice.columns);
  }
  try {
    const auto source = inspect(file, kHeadForSchema, text, expected);
    if (!source || (source->table && source->table->dialect.columns == 0))
      bad_input(file.path, "the file holds no data");
    if (source->table) return infer_columns(*source, files.size() == 1, columns, text.date_order);
    for (const auto& [flag, kind, named] : columns) {
      if (kind == ColumnKind::label && named == "1") continue;
      throw Error(ErrorCategory::usage,
                  fmt::format("{} is LIBSVM, which has no columns to name. Leave out --{}",
                              file.path.string(), flag));
    }
    return {{FileFormat::libsvm,
             std::vector(source->has_weights ? 1 : 0, Column{"", ColumnKind::weight})}};
  } catch (const BadRow& bad) {
    bad_row(file, bad);
  }
}

std::vector<Source> open_sources(std::span<const DataFile> files, const Schema& schema,
                                 const TextOptions& text, bool labelled, const Logger& logger) {
  ExpectedColumns expected{{}, &schema};
  for (const Column& column : schema.columns) expected.names.push_back(column.name);
  // As much as the schema came from, where that is affordable, so that the two agree.
  const std::size_t head_bytes = std::max(kHeadForDialect, kHeadForSchema / files.size());

  std::vector<Source> sources;
  std::set<std::string> said;
  for (const DataFile& file : files) try {
      auto source = inspect(file, head_bytes, text, expected);
      if (!source) continue;
      if (source->table.has_value() == (schema.format == FileFormat::libsvm))
        bad_input(file.path, "of it and the training data, only one is LIBSVM");
      if (source->table) {
        source->table =
            match_columns(schema, std::move(source->table->dialect), labelled, text.date_order);
      }
      const std::string facts = describe(sources.emplace_back(std::move(*source)));
      if (!said.insert(facts).second) continue;
      const bool is_first_of_many = said.size() == 1 && files.size() > 1;
      logger(fmt::format("{}{}: {}", file.path.string(),
                         is_first_of_many ? fmt::format(" (of {} files)", files.size()) : "",
                         facts));
    } catch (const BadRow& bad) {
      bad_row(file, bad);
    }
  return sources;
}

}  // namespace shardwell::data
