#include "data/io/text_window.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "data/formats/row.h"

namespace shardwell::data {
namespace {

constexpr std::size_t kReadBytes = std::size_t{256} << 10U;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

TextWindow::TextWindow(const TextFile& file, TextPosition begin, std::uint64_t end)
    : input_(file.path), position_(begin), end_(end) {
  if (file.unit > 1) recoder_ = std::make_unique<Transcoder>(file.encoding, file.unit);
  if (file.is_seekable()) {
    input_->seek(begin.offset);
  } else {
    while (filled_ < begin.offset && read(kReadBytes)) {
    }
    whole_ = at_ = std::min<std::size_t>(begin.offset, filled_);
  }
  if (begin.offset == 0 && extend() && text().starts_with(kByteOrderMark)) {
    consume(kByteOrderMark.size(), 0);
  }
}

TextWindow::TextWindow(std::string_view text, TextPosition begin)
    : buffer_(text), filled_(text.size()), position_(begin) {
  buffer_.resize(filled_ + 1 + kPadding);
  end_last_line();
  if (text.starts_with(kByteOrderMark)) consume(kByteOrderMark.size(), 0);
}

std::string_view TextWindow::take_line() {
  const std::string_view all = text();
  // In pieces, or text whose lines end in CR would be searched to its end for each of them.
  std::size_t size = std::string_view::npos;
  for (std::size_t from = 0; size == std::string_view::npos; from += 256) {
    const std::string_view piece = all.substr(0, from + 256);
    size = piece.find('\n', from);
    size = std::min(size, piece.substr(0, size).find('\r', from));
  }
  consume(size + (all.substr(size).starts_with("\r\n") ? 2 : 1), 1);
  return all.substr(0, size);
}

bool TextWindow::extend() {
  if (whole_ - at_ >= kMaxRowBytes) return false;
  std::memmove(buffer_.data(), buffer_.data() + at_, filled_ - at_);
  filled_ -= at_;
  whole_ -= std::exchange(at_, 0);
  ++generation_;

  const std::size_t before = whole_;
  while (whole_ == before) {
    if (filled_ - whole_ > kMaxRowBytes) {
      throw BadRow{position_.line, {}, "it is longer than the 16 MiB allowed", false};
    }
    if (!read(std::clamp(filled_, kReadBytes, kMaxRowBytes / 8))) {
      end_last_line();
      break;
    }
    std::string_view rest(buffer_.data() + whole_, filled_ - whole_);
    if (rest.ends_with('\r')) rest.remove_suffix(1);  // Its LF may be yet to come.
    whole_ += rest.find_last_of("\r\n") + 1;
  }
  return whole_ > before;
}

bool TextWindow::read(std::size_t bytes) {
  if (!input_) return false;
  const auto room_for = [this](std::size_t size) {
    buffer_.resize(std::max(buffer_.size(), filled_ + size + 1 + kPadding));
    return std::span(buffer_).subspan(filled_, size);
  };
  const std::span<char> room = room_for(bytes);
  const std::size_t count = input_->read(std::as_writable_bytes(room));
  if (count == 0) {
    if (!undecoded_.empty()) bad_input(input_->path(), "the file is cut off inside a character");
    input_.reset();
  } else if (recoder_) {
    std::string decoded;
    undecoded_.append(room.data(), count);
    undecoded_.erase(0, undecoded_.size() - recoder_->append(undecoded_, decoded));
    std::ranges::copy(decoded, room_for(decoded.size()).begin());
    filled_ += decoded.size();
  } else {
    filled_ += count;
  }
  return count > 0;
}

void TextWindow::end_last_line() {
  if (filled_ > whole_ && buffer_[filled_ - 1] == '\x1A') --filled_;  // DOS ends a file with it.
  if (filled_ > whole_ && buffer_[filled_ - 1] != '\n') buffer_[filled_++] = '\n';
  whole_ = filled_;
}

}  // namespace shardwell::data
