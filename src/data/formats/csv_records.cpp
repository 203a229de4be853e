#include "data/formats/csv_records.h"

#include <fmt/format.h>

#include "data/formats/cells.h"
#include "data/formats/schema.h"
#include "data/io/arrow_status.h"

namespace shardwell::data {
namespace {

/// Drops the leading spaces and tabs that are not `kept`.
std::string_view without_padding(std::string_view text, char kept) {
  while (!text.empty() && is_blank(text.front()) && text.front() != kept) text.remove_prefix(1);
  return text;
}

}  // namespace

CsvRecords::CsvRecords(LineReader lines, char separator, bool takes_quotes)
    : lines_(std::move(lines)) {
  options_.delimiter = separator;
  options_.quoting = takes_quotes;
  options_.newlines_in_values = true;
  options_.invalid_row_handler = [this](const arrow::csv::InvalidRow& row) {
    pending_.at(static_cast<std::size_t>(row.number)).ragged = row.text;
    return arrow::csv::InvalidRowResult::Skip;
  };
}

bool CsvRecords::next(Record& record) {
  if (next_ == pending_.size() && !fault_) gather();
  if (next_ == pending_.size()) {
    if (fault_) throw BadRow(*std::exchange(fault_, {}));
    return false;
  }
  const auto& [begin, end, ragged] = pending_[next_++];
  if (ragged.empty()) {
    record = {std::span(even_.cells).subspan(next_cell_, even_.width), {}, begin, end};
    next_cell_ += even_.width;
  } else {
    split(ragged, 1, ragged_);
    record = {ragged_.cells, {}, begin, end};
  }
  if (record.cells.size() <= kMaxColumns) return true;
  throw BadRow{begin.line, {}, fmt::format("more than the {} columns allowed", kMaxColumns)};
}

void CsvRecords::gather() {
  constexpr std::size_t kBlockBytes = 64 << 10;  // The cells then stay in the cache.
  text_.clear();
  pending_.clear();
  next_ = next_cell_ = 0;
  while (text_.size() < kBlockBytes && !fault_ && lines_.has_row()) {
    const TextPosition begin = lines_.position();
    const std::size_t size = text_.size();
    TextPosition second_line = begin;
    try {
      const std::string_view line = lines_.take();
      second_line = lines_.position();
      if (without_padding(line, options_.delimiter == '\t' ? '\t' : '\0').empty()) continue;
      rewrite(line, begin.line);
      text_ += '\n';
      pending_.push_back({begin, lines_.position()});
    } catch (const BadRow& bad) {
      fault_ = bad;
      text_.resize(size);
      if (bad.can_be_skipped) lines_.go_back(second_line);
    }
  }
  if (!pending_.empty()) split(text_, pending_.size(), even_);
}

void CsvRecords::split(std::string_view text, std::size_t records, Block& block) const {
  static const std::filesystem::path subject = "CSV";
  auto& parser = block.parser.emplace(options_, -1, 0, static_cast<std::int32_t>(records));
  std::uint32_t parsed = 0;
  check(parser.ParseFinal(text, &parsed), subject);
  block.width = static_cast<std::size_t>(parser.num_cols());
  block.cells.resize(block.width * static_cast<std::size_t>(parser.num_rows()));
  for (std::size_t column = 0; column < block.width; ++column) {
    std::size_t at = column;
    const auto note = [&](const std::uint8_t* data, std::uint32_t size, auto... /*flags*/) {
      block.cells[std::exchange(at, at + block.width)] = {reinterpret_cast<const char*>(data),
                                                          size};
      return arrow::Status::OK();
    };
    check(parser.VisitColumn(static_cast<std::int32_t>(column), note), subject);
  }
}

void CsvRecords::rewrite(std::string_view line, std::uint64_t number) {
  const char separator = options_.delimiter;
  const bool has_quotes = options_.quoting && line.find('"') != std::string_view::npos;
  if (!has_quotes && separator != ' ') return static_cast<void>(text_ += line);
  for (std::size_t column = 1;; ++column) {
    if (separator == ' ') line = without_padding(line, '\t');
    if (const auto start = without_padding(line, options_.delimiter);
        has_quotes && start.starts_with('"')) {
      line = rewrite_quoted(start.substr(1), number, column);
    } else {
      const std::string_view cell = line.substr(0, line.find(separator));
      text_ += cell;
      line.remove_prefix(cell.size());
    }
    if ((separator == ' ' ? without_padding(line, '\t') : line).empty()) return;
    text_ += separator;
    line.remove_prefix(1);
  }
}

// Returns what follows the field. Arrow would take any quote for its end, and so merge rows.
std::string_view CsvRecords::rewrite_quoted(std::string_view line, std::uint64_t number,
                                            std::size_t column) {
  const auto ends_field = [this](std::string_view rest) {
    return rest.empty() || rest.front() == options_.delimiter;
  };
  const auto refuse = [&](const char* what) {
    throw BadRow{number, fmt::format("column {}", column), what};
  };
  has_seen_quotes_ = true;
  text_ += '"';
  for (bool has_backslashes = false;;) {
    const std::size_t quote = line.find('"');
    const std::string_view before = line.substr(0, quote);
    text_ += before;
    if (quote == std::string_view::npos) {
      text_ += '\n';
      if (text_.size() > kMaxRowBytes || !lines_.has_line())
        refuse("a quote opens and never closes");
      line = lines_.take();
      continue;
    }
    text_ += '"';
    line.remove_prefix(quote + 1);
    if (const auto rest = without_padding(line, options_.delimiter); ends_field(rest)) return rest;
    // \"" is an escaped quote and the closing one, if the field ends there.
    if (before.ends_with('\\') &&
        (!line.starts_with('"') || (has_backslashes && ends_field(line.substr(1))))) {
      has_backslashes = true;
      text_[text_.size() - 2] = '"';
    } else if (line.starts_with('"')) {
      text_ += '"';
      line.remove_prefix(1);
    } else {
      refuse(
          "a quoted field goes on after its closing quote. Write a quote inside one as \"\", or "
          "pass --quotes no");
    }
  }
}

}  // namespace shardwell::data
