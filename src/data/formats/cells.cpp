#include "data/formats/cells.h"

#include <fast_float/fast_float.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace shardwell::data {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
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

template <class Word>
Word load(const char* at) {
  Word word = 0;
  std::memcpy(&word, at, sizeof word);
  return word;
}

// Loads that overlap take the place of a loop whose length could not be predicted.
bool is_all_ascii(std::string_view text) {
  const std::size_t size = text.size();
  if (size < 4)
    return size == 0 || is_ascii(static_cast<char>(text[0] | text[size / 2] | text[size - 1]));
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < 4; ++i) bits |= load<std::uint32_t>(&text[i * (size - 4) / 3]);
  for (std::size_t at = 0; size > 16 && at + 8 <= size; at += 4)
    bits |= load<std::uint64_t>(&text[at]);
  return (bits & 0x8080808080808080) == 0;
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
      double value = 0;
      const bool fits =
          (is_first || size == 3) && parse_plain_number(digits += text, decimal, value);
      return fits ? std::optional(value) : std::nullopt;
    }
    if (size > 3 || size < (is_first ? 1 : 2) || digits.front() == '0') return std::nullopt;
  }
}

std::optional<double> dressed_number(std::string_view text, char decimal) {
  bool negative = take_both(text, "(", ")") || take_suffix(text, "-");  // As accounts have it.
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

[[gnu::noinline]] std::uint64_t normalised_id(std::string_view cell, std::uint64_t field) {
  const std::string text = normalised(cell);
  return XXH3_64bits_withSeed(text.data(), text.size(), field);
}

[[gnu::flatten, gnu::noinline]] std::uint64_t any_category_id(std::string_view field,
                                                              std::uint64_t column) {
  std::string_view cell = trimmed(field);
  if (is_missing(cell)) cell = "";
  // pandas writes the ids of a column with gaps as 17.0.
  if (cell.size() > 2 && (cell[cell.size() - 2] == '.' || cell[cell.size() - 2] == ',') &&
      cell.back() == '0' && std::ranges::all_of(cell.substr(0, cell.size() - 2), is_digit)) {
    cell.remove_suffix(2);
  }
  // A spreadsheet changes the case of these two.
  if (!cell.empty() && (cell.front() | ' ') == (cell.size() == 4 ? 't' : 'f') && cell.size() <= 5) {
    for (const std::string_view word : {"true", "false"}) {
      if (std::ranges::equal(cell, word, {}, lower)) cell = word;
    }
  }
  if (!is_all_ascii(cell)) return normalised_id(cell, column);
  return XXH3_64bits_withSeed(cell.data(), cell.size(), column);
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

[[gnu::flatten]] bool parse_plain_number(std::string_view cell, char decimal, double& value) {
  const char* const end = cell.data() + cell.size();
  const auto [stop, error] = fast_float::from_chars_advanced(
      cell.data(), end, value,
      fast_float::parse_options(fast_float::chars_format::general, decimal));
  return error != std::errc::invalid_argument && stop == end;
}

std::optional<double> parse_number(std::string_view cell, char decimal) {
  if (double value = 0; parse_plain_number(cell, decimal, value)) return value;
  if (std::ranges::none_of(cell, is_digit) || is_lower(lower(cell.front()))) return std::nullopt;
  return dressed_number(cell, decimal);
}

[[gnu::flatten]] std::uint64_t category_id(std::string_view field, std::uint64_t column) {
  // Most ids have 6 to 16 characters from '0' to DEL. Such a cell is hashed as it stands.
  if (const std::size_t size = field.size(); size >= 6 && size <= 16) {
    constexpr std::uint64_t kEachByte = 0x0101010101010101;
    const auto ends = [&](std::size_t inset) {
      return std::uint64_t{load<std::uint32_t>(&field[inset])} << 32U |
             load<std::uint32_t>(&field[size - 4 - inset]);
    };
    const auto marks = [](std::uint64_t word) { return word | (word - '0' * kEachByte); };
    if (((marks(ends(0)) | marks(ends(size > 8 ? 4 : 0))) & 0x80 * kEachByte) == 0)
      return XXH3_64bits_withSeed(field.data(), size, column);
  }
  return any_category_id(field, column);
}

void append_items(std::string_view cell, std::uint64_t field, std::vector<std::uint64_t>& ids) {
  for (std::size_t begin = 0, end = 0; begin < cell.size(); begin = end + 1) {
    end = std::min(cell.size(), cell.find('|', begin));
    const std::string_view item = trimmed(cell.substr(begin, end - begin));
    if (!is_missing(item)) ids.push_back(category_id(item, field));
  }
}

void append_words(std::string_view cell, std::uint64_t field, std::vector<std::uint64_t>& ids) {
  if (is_missing(cell)) return;
  std::string text = is_all_ascii(cell) ? std::string(cell) : without_punctuation(folded(cell));
  std::ranges::transform(text, text.begin(), lower);
  const auto is_letter = [](char c) { return !is_ascii(c) || is_digit(c) || is_lower(c); };
  for (auto end = text.begin(); (end = std::find_if(end, text.end(), is_letter)) != text.end();) {
    const auto begin = std::exchange(end, std::find_if_not(end, text.end(), is_letter));
    ids.push_back(XXH3_64bits_withSeed(&*begin, static_cast<std::size_t>(end - begin), field));
  }
}

}  // namespace shardwell::data
