#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>

#include "data/io/data_files.h"

// Reads text as lines of UTF-8.

namespace shardwell::data {

inline constexpr std::size_t kMaxRowBytes = std::size_t{16} << 20U;
inline constexpr std::uint64_t kNoEnd = std::numeric_limits<std::uint64_t>::max();

/// Turns consecutive pieces of text into UTF-8. Bytes that are no character stay invalid.
using Decoder = std::function<std::string_view(std::string_view piece)>;

/// Throws a usage error if the system has no such encoding. An empty name is UTF-8.
[[nodiscard]] Decoder decoder_for(const std::string& encoding);

/// A line ends in LF, CRLF or CR, or with the text.
class LineReader {
 public:
  /// Rows that begin at or after the offset `end` are not for this reader.
  LineReader(const DataFile& file, TextPosition begin, std::uint64_t end = kNoEnd);
  explicit LineReader(std::string_view text, TextPosition begin = {});

  /// Whether a row begins at `position`. The reader can go back no further than to here.
  [[nodiscard]] bool has_row();
  [[nodiscard]] bool has_line() { return at() < buffer_.size() || read(); }
  /// The next line, without its end. It lasts until the next call. Throws a `BadRow` if it is too
  /// long or not UTF-8.
  std::string_view take();
  /// The same without a look at the bytes, which may begin inside a character.
  std::string_view skip();

  [[nodiscard]] TextPosition position() const { return position_; }
  void go_back(TextPosition position) { position_ = position; }

 private:
  [[nodiscard]] std::size_t at() const { return position_.offset - buffer_offset_; }
  bool read();

  std::function<std::string_view()> input_;  // Gives nothing at its end.
  std::string buffer_;
  std::uint64_t buffer_offset_ = 0;
  std::uint64_t row_offset_ = 0;
  TextPosition position_;
  std::uint64_t end_ = kNoEnd;
};

}  // namespace shardwell::data
