#include "data/io/line_reader.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <iconv.h>

#include <cerrno>
#include <utility>

#include "data/io/arrow_status.h"
#include "data/io/unicode.h"
#include "shardwell/error.h"

namespace shardwell::data {

Decoder decoder_for(const std::string& encoding) {
  if (encoding.empty()) return std::identity();
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw Error(ErrorCategory::usage,
                "--encoding: " + in_quotes(encoding) + " is not one that iconv --list has");
  }
  return [state = std::shared_ptr<void>(opened, iconv_close), pending = std::string(),
          text = std::string()](std::string_view piece) mutable -> std::string_view {
    char* from = pending.append(piece).data();
    std::size_t left = pending.size();
    text.resize(4 * left);
    char* to = text.data();
    for (std::size_t room = text.size(); left > 0; --left, --room, ++from) {
      if (iconv(state.get(), &from, &left, &to, &room) != static_cast<std::size_t>(-1) ||
          (errno == EINVAL && !piece.empty()) || room == 0)
        break;
      *to++ = '\xFF';
    }
    pending.erase(0, pending.size() - left);
    return {text.data(), to};
  };
}

LineReader::LineReader(const DataFile& file, TextPosition begin, std::uint64_t end)
    : buffer_offset_(file.is_seekable() ? begin.offset : 0),
      row_offset_(buffer_offset_),
      position_(begin),
      end_(end) {
  input_ = [bytes = open_bytes(file.path, buffer_offset_), decode = decoder_for(file.encoding),
            path = file.path, piece = std::shared_ptr<arrow::Buffer>()]() mutable {
    piece = checked(bytes->Read(256 << 10), path);
    return decode(std::string_view(*piece));
  };
  while (buffer_.size() <= at() && read()) {
  }
  if (begin.offset == 0 && buffer_.starts_with("\uFEFF")) position_.offset = 3;
}

LineReader::LineReader(std::string_view text, TextPosition begin)
    : input_([text]() mutable { return std::exchange(text, {}); }),
      buffer_offset_(begin.offset),
      row_offset_(begin.offset),
      position_(begin) {
  if (read() && buffer_.starts_with("\uFEFF")) position_.offset += 3;
}

bool LineReader::has_row() {
  row_offset_ = position_.offset;
  return position_.offset < end_ && has_line();
}

// A lone CR becomes LF, so that one search finds any line's end.
bool LineReader::read() {
  const std::string_view piece = input_();
  if (piece.empty()) return false;
  buffer_.erase(0, row_offset_ - std::exchange(buffer_offset_, row_offset_));
  std::size_t cr = buffer_.size() - (buffer_.empty() ? 0 : 1);
  buffer_ += piece;
  for (; (cr = buffer_.find('\r', cr)) < buffer_.size() - 1; ++cr) {
    if (buffer_[cr + 1] != '\n') buffer_[cr] = '\n';
  }
  return true;
}

std::string_view LineReader::skip() {
  std::string_view line;
  for (std::size_t searched = 0;; searched = line.size() - (line.empty() ? 0 : 1)) {
    line = std::string_view(buffer_).substr(at());
    line = line.substr(0, line.find('\n', searched));
    if (line.size() > kMaxRowBytes)
      throw BadRow{position_.line, {}, "it is longer than the 16 MiB allowed", false};
    if (at() + line.size() < buffer_.size() || !read()) break;
  }
  position_ = {position_.offset + std::min(line.size() + 1, buffer_.size() - at()),
               position_.line + 1};
  while (line.ends_with('\r') || line.ends_with('\x1A'))
    line.remove_suffix(1);  // DOS's end of file.
  return line;
}

std::string_view LineReader::take() {
  if (const std::string_view line = skip(); is_utf8(line)) return line;
  throw BadRow{position_.line - 1,
               {},
               "its bytes are not text in this encoding, which is UTF-8 unless "
               "--encoding names another, such as windows-1252",
               false};
}

}  // namespace shardwell::data
