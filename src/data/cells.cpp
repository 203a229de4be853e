#include "data/cells.h"

#include <fast_float/fast_float.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "data/recoder.h"

namespace shardwell::data {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

bool take_both(std::string_view& text, std::string_view prefix, std::string_view suffix) {
  return text.size() >= prefix.size() + suffix.size() && text.ends_with(suffix) &&
         take_prefix(text, prefix) && take_suffix(text, suffix);
}

std::string_view without_blanks(std::string_view text) {
  while (!text.empty() && (is_blank(text.front()) ? take_prefix(text, text.substr(0, 1))
                                                  : take_prefix(text, kNoBreakSpace))) {
  }
  while (!text.empty() && (is_blank(text.back()) ? take_suffix(text, text.substr(text.size() - 1))
                                                 : take_suffix(text, kNoBreakSpace))) {
  }
  return text;
}

bool is_utf8(std::string_view text) {
  for (std::size_t i = 0; i < text.size();) {
    const auto lead = static_cast<unsigned char>(text[i++]);
    if (lead < 0x80) continue;
    const int more = std::countl_one(lead) - 1;
    if (more < 1 || more > 3) return false;
    std::uint32_t point = lead & (0x3FU >> more);
    for (int k = 0; k < more; ++k, ++i) {
      if (i == text.size() || (text[i] & 0xC0) != 0x80) return false;
      point = point << 6U | (static_cast<unsigned char>(text[i]) & 0x3FU);
    }
    const std::uint32_t least = more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000;
    if (point < least || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000)) return false;
  }
  return true;
}

std::optional<double> plain_number(std::string_view text, char decimal) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars_advanced(
      text.data(), end, value, fast_float::parse_options(fast_float::general, decimal));
  return error != std::errc::invalid_argument && stop == end ? std::optional(value) : std::nullopt;
}

/// A number without a sign, whose whole part may come in groups: 1,234,567 or India's 12,34,567.
std::optional<double> grouped_number(std::string_view text, char decimal) {
  const std::array<std::string_view, 6> marks{
      decimal == '.' ? "," : ".", " ", "'", kNoBreakSpace, "\u202F", "\u2019"};
  if (text.empty() || !(is_digit(text.front()) || text.front() == decimal)) return std::nullopt;
  std::string digits;
  for (bool is_first = true;; is_first = false) {
    const auto size =
        static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
    digits += text.substr(0, size);
    text.remove_prefix(size);
    if (std::ranges::none_of(marks, [&](auto mark) { return take_prefix(text, mark); })) {
      return is_first || size == 3 ? plain_number(digits += text, decimal) : std::nullopt;
    }
    if (size > 3 || size < (is_first ? 1 : 2) || digits.front() == '0') return std::nullopt;
  }
}

std::optional<double> dressed_number(std::string_view text, char decimal) {
  bool negative = take_both(text, "(", ")");
  const auto take_sign = [&] {
    if (negative) return;
    negative = !take_prefix(text, "+") && (take_prefix(text, "-") || take_prefix(text, "\u2212"));
  };
  take_sign();
  for (const std::string_view currency : {"$", "\u20AC", "\u00A3", "\u00A5", "\u20B9"}) {
    if (take_prefix(text, currency) || take_suffix(text, currency)) {
      text = without_blanks(text);
      take_sign();
    }
  }
  const double divisor = take_suffix(text, "%") ? 100 : 1;
  text = without_blanks(text);
  auto value = grouped_number(text, decimal);
  if (!value) value = grouped_number(text, decimal == '.' ? ',' : '.');
  if (value) *value /= negative ? -divisor : divisor;
  return value;
}

}  // namespace

std::string_view trimmed(std::string_view cell) {
  if (cell.starts_with(' ')) cell.remove_prefix(1);
  // Most cells have none of it.
  if (cell.empty() || (cell.front() > '\'' && is_ascii(cell.front()) && cell.back() > '"' &&
                       is_ascii(cell.back()))) {
    return cell;
  }
  cell = without_blanks(cell);
  return take_both(cell, "'", "'") || take_both(cell, "=\"", "\"") ? without_blanks(cell) : cell;
}

bool is_missing(std::string_view cell) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"?", "-", "na", "\\n", "n/a", "nan", "null", "none", "#n/a", "<na>"});
  if (cell.empty()) return true;
  if (cell.size() > 4 || is_digit(cell.back())) return false;
  return std::ranges::any_of(
      kWords, [&](std::string_view word) { return std::ranges::equal(cell, word, {}, lower); });
}

std::optional<double> parse_number(std::string_view cell, char decimal) {
  if (const auto value = plain_number(cell, decimal)) return value;
  if (std::ranges::none_of(cell, is_digit)) return std::nullopt;
  return dressed_number(as_utf8(cell), decimal);
}

std::string as_utf8(std::string_view cell) {
  if (is_utf8(cell)) return std::string(cell);
  thread_local Recoder recoder("WINDOWS-1252", 1);
  std::string text;
  recoder.append(cell, text);
  return text;
}

std::string folded(std::string_view text) {
  std::string result(text);
  for (std::size_t i = 0; i < result.size(); ++i) {
    const auto byte = static_cast<unsigned char>(result[i]);
    const bool is_capital = i > 0 && result[i - 1] == '\xC3' && byte <= 0x9E && byte != 0x97;
    result[i] = is_capital ? static_cast<char>(byte + 0x20) : lower(result[i]);
  }
  return result;
}

std::string in_quotes(std::string_view cell) {
  constexpr std::size_t kMostBytes = 60;
  std::string text = as_utf8(cell);
  if (text.size() > kMostBytes) {
    std::size_t size = kMostBytes;
    while ((text[size] & 0xC0) == 0x80) --size;
    text = text.substr(0, size) + "...";
  }
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return '"' + text + '"';
}

std::uint64_t category_id(std::string_view cell, std::uint64_t column) {
  const auto hash = [column](std::string_view text) {
    return XXH3_64bits_withSeed(text.data(), text.size(), column);
  };
  if (is_missing(cell)) return hash("");
  // pandas writes the ids of a column with gaps as 17.0.
  if (cell.size() > 2 && (cell.ends_with(".0") || cell.ends_with(",0")) &&
      std::ranges::all_of(cell.substr(0, cell.size() - 2), is_digit)) {
    cell.remove_suffix(2);
  }
  return std::ranges::all_of(cell, is_ascii) ? hash(cell) : hash(as_utf8(cell));
}

}  // namespace shardwell::data
