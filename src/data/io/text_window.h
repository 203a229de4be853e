#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "data/io/input_file.h"
#include "data/io/text_files.h"
#include "data/io/transcoder.h"

// Buffered reading of text, in whole lines.

namespace shardwell::data {

/// The most that a row may take.
inline constexpr std::size_t kMaxRowBytes = std::size_t{16} << 20U;

/// A place in a file's text.
struct TextPosition {
  std::uint64_t offset = 0;
  std::uint64_t line = 1;
};

/// Slides over a file, showing whole lines, with UTF-16 and UTF-32 turned into UTF-8. A line ends
/// in LF, CRLF or CR, and the last one is given an end if it has none.
class TextWindow {
 public:
  /// So many bytes after the text may be read.
  static constexpr std::size_t kPadding = 64;

  /// Rows that begin at or after the offset `end` are not for this window.
  TextWindow(const TextFile& file, TextPosition begin,
             std::uint64_t end = std::numeric_limits<std::uint64_t>::max());

  /// A window on text in memory.
  explicit TextWindow(std::string_view text, TextPosition begin = {});

  /// Whether a row begins at `position`. If so, `text` has at least its first line.
  [[nodiscard]] bool has_row() { return position_.offset < end_ && (at_ < whole_ || extend()); }

  [[nodiscard]] std::string_view text() const { return {buffer_.data() + at_, whole_ - at_}; }
  [[nodiscard]] TextPosition position() const { return position_; }

  void consume(std::size_t bytes, std::uint64_t lines) {
    at_ += bytes;
    position_ = {position_.offset + bytes, position_.line + lines};
  }

  /// Consumes a line, and returns it without its end. It lasts until the window is extended.
  std::string_view take_line();

  /// Adds lines to `text`, which moves. False if the file has none, or `text` is already as long as
  /// a row may be. Throws a `BadRow` for a line that is too long.
  bool extend();

  /// Changes whenever the text moves.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

 private:
  bool read(std::size_t bytes);
  void end_last_line();

  std::optional<InputFile> input_;  // Until its end.
  std::unique_ptr<Transcoder> recoder_;
  std::string undecoded_;
  std::string buffer_;
  std::size_t at_ = 0;      // The buffer has consumed text up to here,
  std::size_t whole_ = 0;   // whole lines up to here,
  std::size_t filled_ = 0;  // and the start of another.
  TextPosition position_;
  std::uint64_t end_ = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t generation_ = 1;
};

}  // namespace shardwell::data
