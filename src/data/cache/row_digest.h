#pragma once

#include <cstdint>

namespace shardwell::data {

/// A hash of a sequence of rows that does not depend on where the sequence was cut into parts: a
/// polynomial in the rows' own hashes, modulo a prime. Checkpoints store it, so it must not change.
struct RowDigest {
  std::uint64_t value = 0;

  void add_row(std::uint64_t hash) { value = reduce(__uint128_t{value} * kBase + hash); }

  /// Appends the digest of so many further rows.
  void add_rows(RowDigest more, std::uint64_t rows) {
    for (std::uint64_t power = kBase; rows > 0; rows /= 2) {
      if (rows % 2 == 1) value = reduce(__uint128_t{value} * power);
      power = reduce(__uint128_t{power} * power);
    }
    value = reduce(__uint128_t{value} + more.value);
  }

 private:
  static constexpr unsigned kBits = 61;
  static constexpr std::uint64_t kPrime = (std::uint64_t{1} << kBits) - 1;
  static constexpr std::uint64_t kBase = 0x1E3779B97F4A7C15;

  /// REQUIRES: `wide` is below 2^123.
  static std::uint64_t reduce(__uint128_t wide) {
    const auto once = static_cast<std::uint64_t>((wide & kPrime) + (wide >> kBits));
    const std::uint64_t twice = (once & kPrime) + (once >> kBits);
    return twice >= kPrime ? twice - kPrime : twice;
  }
};

}  // namespace shardwell::data
