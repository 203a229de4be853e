#include "data/formats/line_parser.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/formats/cells.h"
#include "data/formats/libsvm_reader.h"

namespace shardwell::data {

LineParser::LineParser(const Schema& schema, const CsvOptions& choices)
    : schema_(schema),
      choices_(choices),
      separators_(choices.separator ? std::string(1, *choices.separator)
                                    : schema.separator + std::string(",\t;|")) {
  for (const auto& [name, kind, origin] : schema.columns) {
    if (!name.empty() && !parse_number(name, '.') &&
        (kind == ColumnKind::number || kind == ColumnKind::category))
      names_.insert(folded(name));
  }
}

bool LineParser::parse(std::string_view line, std::uint64_t number, Row& row) {
  const auto window = [&] { return TextWindow(line, {0, number}); };
  const BadRow empty{number, {}, "it is empty"};
  if (schema_.format == FileFormat::libsvm) {
    TextWindow text = window();
    if (!LibsvmReader(text).next(row)) throw BadRow(empty);
    if (row.ids.empty() && !parse_number(row.label, '.') &&
        line.find(':') == std::string_view::npos) {
      throw BadRow{number, {}, "it has no index:value"};
    }
    return true;
  }
  if (trimmed(line).empty()) throw BadRow(empty);

  std::optional<BadRow> first_fault;
  for (const char separator : separators_) {
    try {
      TextWindow text = window();
      CsvSplitter splitter(text, separator, choices_.quotes.value_or(true));
      if (!splitter.next()) throw BadRow(empty);
      if (!choose_layout(separator, splitter.fields(), number)) return false;
    } catch (const BadRow& fault) {
      if (!first_fault) first_fault = fault;
      continue;
    }
    TextWindow text = window();
    if (!CsvReader(text, *layout_).next(row)) throw BadRow(empty);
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
    const CsvDialect& known = layout_->dialect;
    if (known.separator == separator && known.fields == fields.size()) return true;
    if (!known.header.empty()) {
      throw BadRow{
          line, {}, fmt::format("{} fields, but the header has {}", fields.size(), known.fields)};
    }
  }
  const char decimal =
      choices_.decimal.value_or(separator == schema_.separator ? schema_.decimal : '.');
  CsvDialect dialect{
      separator, {}, fields.size(), fields.size(), std::vector(fields.size(), decimal), {0, line}};
  dialect.takes_quotes = choices_.quotes.value_or(true);
  if (is_header) {
    if (fields.size() >= schema_.count(ColumnKind::number) + schema_.count(ColumnKind::category))
      bad_header_ = line;
    for (const std::string_view field : fields) dialect.header.push_back(as_utf8(trimmed(field)));
    ++dialect.data.line;
  }
  CsvLayout layout = match_columns(schema_, std::move(dialect), false);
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
    return line == 1 && schema_.count(ColumnKind::number) > 1 &&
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
