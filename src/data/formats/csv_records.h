#pragma once

#include <arrow/csv/parser.h>

#include <optional>
#include <string>
#include <vector>

#include "data/io/line_reader.h"

namespace shardwell::data {

/// Splits CSV with Arrow's parser, a block of records at a time. Records may differ in width.
///
/// Arrow takes RFC 4180, so common deviations are first rewritten: blanks around quotes, quotes
/// that a backslash escapes, and runs of spaces as the separator.
class CsvRecords final : public RecordReader {
 public:
  /// Without `takes_quotes`, a quote is a character like any other.
  CsvRecords(LineReader lines, char separator, bool takes_quotes = true);

  bool next(Record& record) override;
  [[nodiscard]] TextPosition end() const override { return lines_.position(); }
  [[nodiscard]] bool has_seen_quotes() const { return has_seen_quotes_; }

 private:
  struct Pending {
    TextPosition begin;
    TextPosition end{};
    std::string_view ragged{};  // Its text, if its width is not that of the block's first record.
  };
  struct Block {
    std::optional<arrow::csv::BlockParser> parser;
    std::vector<std::string_view> cells;  // Record by record.
    std::size_t width = 0;
  };

  void gather();
  void rewrite(std::string_view line, std::uint64_t number);
  std::string_view rewrite_quoted(std::string_view line, std::uint64_t number, std::size_t column);
  void split(std::string_view text, std::size_t records, Block& block) const;

  LineReader lines_;
  arrow::csv::ParseOptions options_;
  std::string text_;
  std::vector<Pending> pending_;
  std::optional<BadRow> fault_;  // Of the record after those that are pending.
  Block even_, ragged_;
  std::size_t next_ = 0;
  std::size_t next_cell_ = 0;
  bool has_seen_quotes_ = false;
};

}  // namespace shardwell::data
