#include "data/io/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

#include "data/io/transcoder.h"

namespace shardwell::data {
namespace {

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Whether the text is UTF-8, and `holds` for each of its characters beyond ASCII.
template <class Predicate>
bool all_characters(std::string_view text, Predicate holds) {
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const bool is_ascii = *bytes_of(text) < 0x80;
    const auto size = is_ascii ? 1 : utf8proc_iterate(bytes_of(text), std::ssize(text), &character);
    if (size < 0 || (!is_ascii && !holds(character))) return false;
    text.remove_prefix(static_cast<std::size_t>(size));
  }
  return true;
}

/// Whether a character neither combines with the one before it, nor has another spelling.
bool stands_alone(utf8proc_int32_t character) {
  constexpr utf8proc_int32_t kFirstMark = 0x300;
  if (character < kFirstMark) return true;
  const utf8proc_property_t& is = *utf8proc_get_property(character);
  const bool is_mark = is.category == UTF8PROC_CATEGORY_MN || is.category == UTF8PROC_CATEGORY_MC;
  const bool is_jamo = character >= 0x1100 && character < 0x1200;
  return !is_mark && !is_jamo && (is.decomp_seqindex == UINT16_MAX || is.decomp_type != 0);
}

std::string mapped(std::string_view text, int options) {
  std::string recoded;
  if (!is_utf8(text)) {
    thread_local Transcoder recoder("WINDOWS-1252", 1);
    recoder.append(text, recoded);
    text = recoded;
  }
  utf8proc_uint8_t* result = nullptr;
  const auto size =
      utf8proc_map(bytes_of(text), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) throw std::bad_alloc();  // The text is valid, so nothing else can fail.
  return {result, result + size};
}

}  // namespace

bool is_utf8(std::string_view text) {
  return all_characters(text, [](utf8proc_int32_t /*any*/) { return true; });
}

bool is_normal(std::string_view text) { return all_characters(text, stands_alone); }

std::string as_utf8(std::string_view text) {
  return is_normal(text) ? std::string(text) : mapped(text, 0);
}

std::string folded(std::string_view text) { return mapped(text, UTF8PROC_CASEFOLD); }

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kMostBytes = 60;
  std::string shown = as_utf8(text);
  if (shown.size() > kMostBytes) {
    std::size_t size = kMostBytes;
    while ((shown[size] & 0xC0) == 0x80) --size;
    shown = shown.substr(0, size) + "...";
  }
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return '"' + shown + '"';
}

}  // namespace shardwell::data
