#include "data/io/unicode.h"

#include <arrow/util/utf8.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace shardwell::data {
namespace {

/// What is not UTF-8, such as a file's name, stays as it is.
std::string mapped(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const auto size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return size < 0 ? std::string(text) : std::string(result, result + size);
}

}  // namespace

bool is_utf8(std::string_view text) {
  [[maybe_unused]] static const bool kHasTables = (arrow::util::InitializeUTF8(), true);
  return arrow::util::ValidateUTF8(text);
}

// Combining marks begin at U+0300, whose first byte is 0xCC.
std::string normalised(std::string_view text) {
  const bool is_plain = std::ranges::all_of(text, [](unsigned char c) { return c < 0xCC; });
  return is_plain ? std::string(text) : mapped(text, 0);
}

std::string folded(std::string_view text) { return mapped(text, UTF8PROC_CASEFOLD); }

std::string without_punctuation(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto size = static_cast<std::size_t>(std::max<utf8proc_ssize_t>(
        1, utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                            std::ssize(text), &point)));
    const char kind = *utf8proc_category_string(point);
    result += kind == 'Z' || kind == 'P' ? " " : text.substr(0, size);
    text.remove_prefix(size);
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kMostBytes = 60;
  std::string shown = normalised(text);
  if (shown.size() > kMostBytes) {
    std::size_t size = kMostBytes;
    while (size > 0 && (shown[size] & 0xC0) == 0x80) --size;
    shown = shown.substr(0, size) + "...";
  }
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return '"' + shown + '"';
}

}  // namespace shardwell::data
