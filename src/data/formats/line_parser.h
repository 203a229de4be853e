#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "data/formats/table_reader.h"

namespace shardwell::data {

/// Parses lines one by one, where there is no file to look ahead in. A line may have the label or
/// not, and any line may be a header, which then holds for those after it, or a JSON object.
class LineParser {
 public:
  /// The schema outlives the parser.
  LineParser(const Schema& schema, const TextOptions& choices);

  /// False for a header. Throws a `BadRow` for a line that is neither that nor a row.
  bool parse(std::string_view line, std::uint64_t number, Row& row);

 private:
  /// Makes the layout fit a line with these fields. False for a header.
  bool choose_layout(char separator, std::span<const std::string_view> fields, std::uint64_t line);
  [[nodiscard]] bool names_columns(std::span<const std::string_view> fields,
                                   std::uint64_t line) const;

  const Schema& schema_;
  TextOptions choices_;
  std::string separators_;
  std::set<std::string> names_;
  std::optional<TableLayout> layout_;
  std::optional<std::uint64_t> bad_header_;  // Its line. Rows after it would be misread.
};

}  // namespace shardwell::data
