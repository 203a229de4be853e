#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/io/text_window.h"

// Cuts CSV text into records and fields.

namespace shardwell::data {

inline constexpr std::size_t kMaxColumns = std::size_t{1} << 16U;

/// The CSV tokenizer. It follows RFC 4180, and accepts common deviations: blanks may surround
/// quotes, a backslash may escape one, and a quote inside an unquoted field is plain text.
class CsvSplitter {
 public:
  /// A space as the separator stands for any run of them.
  /// Without `quotes`, a quote is a character like any other.
  CsvSplitter(TextWindow& window, char separator, bool quotes = true)
      : window_(window), separator_(separator), marks_{separator, quotes ? '"' : separator} {}

  /// Consumes the next record, which may be blank. False if there is none. Throws a `BadRow`, after
  /// consuming a line, if the quotes make no sense.
  bool next();

  /// Without their quotes. They last until the next call, and 16 bytes after each can be read.
  [[nodiscard]] std::span<const std::string_view> fields() const {
    return {fields_.data(), count_};
  }
  /// Where the record began.
  [[nodiscard]] TextPosition position() const { return position_; }
  [[nodiscard]] std::uint64_t bytes() const { return window_.position().offset - position_.offset; }
  [[nodiscard]] std::uint64_t lines() const { return lines_; }
  [[nodiscard]] bool has_seen_quotes() const { return has_seen_quotes_; }

 private:
  /// Steps from one separator, quote or line end to the next, finding 64 bytes' worth at a time.
  struct Marks {
    char separator = 0;
    char quote = 0;
    const char* block = nullptr;
    std::uint64_t bits = 0;

    void start(const char* at);
    const char* next();
  };

  enum class Outcome : std::uint8_t { done, open_quote, stray_quote, too_wide };

  Outcome split();
  Outcome take_quoted(std::string_view& field);
  [[nodiscard]] std::string_view unescaped(std::string_view field, bool has_backslashes);

  TextWindow& window_;
  char separator_;
  Marks marks_;
  std::uint64_t generation_ = 0;  // Of the text that the marks are in.
  TextPosition position_;
  std::vector<std::string_view> fields_;
  std::size_t count_ = 0;
  std::uint64_t lines_ = 0;          // Of the record.
  const char* field_end_ = nullptr;  // The mark after the last field that had a quote.
  std::deque<std::string> rewritten_;
  bool has_seen_quotes_ = false;
};

}  // namespace shardwell::data
