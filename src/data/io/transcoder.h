#pragma once

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "shardwell/error.h"

namespace shardwell::data {

/// Turns text of another encoding into UTF-8.
class Transcoder {
 public:
  /// `unit` is the size of the encoding's smallest character.
  Transcoder(const std::string& encoding, std::size_t unit)
      : state_(iconv_open("UTF-8", encoding.c_str())), unit_(unit) {
    if (reinterpret_cast<std::intptr_t>(state_) == -1) {
      throw Error(ErrorCategory::input, "this system cannot read " + encoding + ". Save as UTF-8");
    }
  }
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;
  ~Transcoder() { iconv_close(state_); }

  /// Appends to `out`, with U+FFFD for what is no character. Returns how many bytes at the end of
  /// `text` were only the start of one.
  std::size_t append(std::string_view text, std::string& out) {
    char* from = const_cast<char*>(text.data());  // iconv only reads it.
    std::size_t left = text.size();
    while (left > 0) {
      std::array<char, 1024> piece;  // NOLINT(*-member-init): written next.
      char* to = piece.data();
      std::size_t room = piece.size();
      const bool stopped = iconv(state_, &from, &left, &to, &room) == static_cast<std::size_t>(-1);
      const int cause = stopped ? errno : 0;
      out.append(piece.data(), to);
      if (cause == EINVAL) break;
      if (cause == EILSEQ) {
        out += "\uFFFD";
        from += unit_;
        left -= unit_;
      }
    }
    return left;
  }

 private:
  iconv_t state_;
  std::size_t unit_;
};

}  // namespace shardwell::data
