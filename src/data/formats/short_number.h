#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

// Most numbers in a file are a few digits and perhaps a few decimals. Read eight bytes at a time,
// they cost no branch on their length, which no processor could predict.

namespace shardwell::data {

struct Digits {
  std::uint64_t value = 0;
  unsigned count = 0;
};

/// Up to eight digits at `text`, where eight bytes can be read.
[[nodiscard]] inline Digits leading_digits(const char* text) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  word ^= '0' * kEachByte;
  const std::uint64_t others = ((word + (0x80 - 10) * kEachByte) | word) & 0x80 * kEachByte;
  const auto count = static_cast<unsigned>(std::countr_zero(others)) / 8;

  const unsigned half_shift = 4 * (8 - count);  // A shift by all 64 bits would be undefined.
  word = word << half_shift << half_shift;
  word = (10 * word + (word >> 8U)) & 0x00FF00FF00FF00FF;  // Pairs of digits, then fours.
  word = (100 * word + (word >> 16U)) & 0x0000FFFF0000FFFF;
  return {(10'000 * word + (word >> 32U)) & 0xFFFFFFFF, count};
}

/// Reads `[-]digits[.digits]`, with up to seven on each side, and gives the bits that
/// `parse_number` would. False for anything else. The cell is not empty, and 16 bytes after it can
/// be read.
[[nodiscard]] inline bool parse_short_number(std::string_view cell, char decimal, float& value) {
  static constexpr std::array<std::int64_t, 8> kPowers{1,      10,      100,       1'000,
                                                       10'000, 100'000, 1'000'000, 10'000'000};
  static constexpr std::array<double, 2> kSigns{1, -1};
  const char* const end = cell.data() + cell.size();
  if (const Digits only = leading_digits(cell.data()); only.count == cell.size()) {
    value = static_cast<float>(static_cast<std::int32_t>(only.value));
    return true;
  }
  const auto minus = static_cast<std::size_t>(*cell.data() == '-');
  const char* at = cell.data() + minus;
  const Digits whole = leading_digits(at);
  at += whole.count;
  if (whole.count == 0 || whole.count == 8 || at > end) return false;
  auto number = static_cast<double>(static_cast<std::int64_t>(whole.value));
  if (at != end) {
    const Digits part = leading_digits(at + 1);
    if (*at != decimal || part.count == 8 || at + 1 + part.count != end) return false;
    const auto power = static_cast<double>(kPowers[part.count]);
    number = (number * power + static_cast<double>(static_cast<std::int64_t>(part.value))) / power;
  }
  value = static_cast<float>(number * kSigns[minus]);
  return true;
}

}  // namespace shardwell::data
