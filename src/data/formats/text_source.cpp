#include "data/formats/text_source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "data/formats/cells.h"
#include "data/formats/column_kinds.h"
#include "data/formats/libsvm_reader.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

constexpr std::size_t kHeadForSchema = std::size_t{1} << 20U;
constexpr std::size_t kHeadForDialect = std::size_t{64} << 10U;

bool has_no_text(const FileHead& head) {
  return head.text.find_first_not_of(" \t\r\n") == std::string::npos;
}

std::string describe(const TextSource& source, const FileHead& head) {
  std::vector<std::string> facts{source.csv ? "CSV" : "LIBSVM"};
  if (source.file.is_packed) facts.emplace_back("gzip");
  facts.push_back(is_utf8(head.text) ? source.file.encoding : "Windows-1252");
  if (source.csv) {
    const CsvDialect& dialect = source.csv->dialect;
    facts.push_back(fmt::format(
        "separator {}", dialect.separator == '\t' ? "tab" : in_quotes({&dialect.separator, 1})));
    if (std::ranges::count(dialect.decimals, ',') > 0) facts.emplace_back("decimal commas");
    if (dialect.has_quotes) facts.emplace_back("quoted fields");
    if (!dialect.takes_quotes) facts.emplace_back("quotes as text");
    facts.emplace_back(dialect.header.empty() ? "no header" : "a header");
    if (const auto lines = dialect.title_lines; lines > 0) {
      facts.push_back(fmt::format("{} line{} of title passed over", lines, lines == 1 ? "" : "s"));
    }
  }
  return fmt::to_string(fmt::join(facts, ", "));
}

std::vector<std::string> missing_words(const CsvSample& sample) {
  std::set<std::string> words;
  for (const auto& row : sample.rows) {
    for (const std::string& cell : row) {
      if (is_missing(cell)) words.insert(in_quotes(cell));
    }
  }
  return {words.begin(), words.end()};
}

}  // namespace

std::unique_ptr<RowReader> TextSource::reader(TextWindow& window) const {
  if (csv) return std::make_unique<CsvReader>(window, *csv);
  return std::make_unique<LibsvmReader>(window);
}

char TextSource::label_decimal() const {
  return csv ? csv->dialect.decimals[csv->label.value()] : '.';
}

std::string TextSource::describe_label() const {
  return csv ? csv->describe_field(csv->label.value()) : "column 1";
}

void ParseWarningReport::add(const TextFile& file, const ParseWarnings& warnings,
                             std::uint64_t first_line) {
  const std::array found{warnings.empty_rows, warnings.repeated_headers, warnings.long_rows};
  for (std::size_t i = 0; i < found.size(); ++i) {
    auto& [count, place] = kinds_.at(i);
    if (count == 0)
      place = fmt::format("{} line {}", file.path.string(), first_line + found.at(i).first_line);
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

Schema infer_schema(std::span<const TextFile> files, const CsvOptions& csv,
                    const ColumnOptions& columns, const Logger& logger) {
  const TextFile& file = *std::ranges::max_element(files, {}, [](const TextFile& each) {
    return std::min<std::uint64_t>(each.size, kHeadForDialect);
  });
  const FileHead head = read_head(file, kHeadForSchema);
  if (has_no_text(head)) bad_input(file.path, "the file holds no data");
  if (!csv.separator && looks_like_libsvm(head.text)) {
    if (columns.label.value_or("1") != "1" || columns.weight || !columns.categorical.empty() ||
        !columns.numeric.empty() || !columns.ignored.empty()) {
      throw Error(ErrorCategory::usage,
                  fmt::format("{} is LIBSVM, which has no columns to name. Leave out those flags",
                              file.path.string()));
    }
    return {FileFormat::libsvm};
  }

  std::vector<std::string> names = label_names();
  if (columns.label) names.push_back(*columns.label);
  const CsvSample sample = sample_csv(file.path, head, csv, {names});
  if (sample.dialect.columns == 0) bad_input(file.path, "the file holds no data");
  if (sample.dialect.columns == 1) {  // Perhaps because its first row cannot be read.
    TextWindow window(head.text, head.begin);
    try {
      CsvSplitter(window, sample.dialect.separator).next();
    } catch (const BadRow& bad) {
      bad_row(file.path, bad);
    }
  }
  if (files.size() == 1 && head.is_whole_file && head.lines == 1)
    bad_input(file.path, "it has one line only");
  Schema schema =
      infer_schema(file.path, sample, files.size() == 1 && sample.is_whole_file, columns);
  for (const std::string& line : describe_columns(schema, sample, columns)) logger(line);
  if (const auto words = missing_words(sample); !words.empty()) {
    logger(fmt::format("missing values: {}", fmt::join(words, ", ")));
  }
  return schema;
}

std::vector<TextSource> open_sources(std::span<const TextFile> files, const Schema& schema,
                                     const CsvOptions& csv, bool labelled, const Logger& logger) {
  std::vector<std::string> names;
  names.reserve(schema.columns.size());
  for (const Column& column : schema.columns) names.push_back(column.name);
  // As much as the schema came from, where that is affordable, so that the two agree.
  const std::size_t head_bytes = std::max(kHeadForDialect, kHeadForSchema / files.size());

  std::vector<TextSource> sources;
  std::set<std::string> said;
  for (const TextFile& file : files) {
    const FileHead head = read_head(file, head_bytes);
    if (has_no_text(head)) continue;
    TextSource& source = sources.emplace_back(TextSource{file, std::nullopt});
    if (schema.format != FileFormat::libsvm) {
      if (!csv.separator && looks_like_libsvm(head.text))
        bad_input(file.path, "it is LIBSVM, but the training data is not");
      try {
        source.csv = match_columns(
            schema, sample_csv(file.path, head, csv, {names, &schema}).dialect, labelled);
      } catch (const BadRow& bad) {
        bad_row(file.path, bad);
      }
    }
    const std::string facts = describe(source, head);
    if (!said.insert(facts).second) continue;
    const bool is_first_of_many = said.size() == 1 && files.size() > 1;
    logger(fmt::format("{}{}: {}", file.path.string(),
                       is_first_of_many ? fmt::format(" (of {} files)", files.size()) : "", facts));
  }
  return sources;
}

}  // namespace shardwell::data
