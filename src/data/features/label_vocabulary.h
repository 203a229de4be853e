#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

// The distinct labels of the data.

namespace shardwell::data {

inline constexpr std::size_t kMaxClasses = std::size_t{1} << 16U;

/// One spelling of a label.
struct LabelSpelling {
  std::string text;
  std::optional<double> value{};  ///< If it is a number.
  std::uint64_t line = 0;         ///< Where it first came.
  std::uint64_t count = 0;
};

/// Collects the distinct labels of a chunk of rows, for as long as they could be classes.
class LabelVocabulary {
 public:
  static constexpr std::uint32_t kUnlisted = std::numeric_limits<std::uint32_t>::max();

  /// What a row stores of its label.
  struct Entry {
    std::uint32_t spelling = kUnlisted;
    double value = 0;  ///< For a label that is no number, a hash that stands for it in digests.
  };

  /// Numbers are listed only up to `most_numbers` spellings.
  LabelVocabulary(std::string column, char decimal, std::size_t most_numbers)
      : column_(std::move(column)), decimal_(decimal), most_numbers_(most_numbers) {}

  /// Throws a `BadRow` for a label that is missing, too large, or one class too many.
  Entry add(std::string_view label, std::uint64_t line);

  /// In order of appearance.
  [[nodiscard]] const std::vector<LabelSpelling>& spellings() const { return spellings_; }
  [[nodiscard]] bool is_complete() const { return is_complete_; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  [[nodiscard]] std::uint32_t find(std::string_view label) const;

  std::string column_;
  char decimal_;
  std::size_t most_numbers_;
  std::vector<LabelSpelling> spellings_;
  std::vector<double> values_;  // Of their entries.
  std::unordered_map<std::string, std::uint32_t, Hash, std::equal_to<>> numbers_;
  bool is_complete_ = most_numbers_ > 0;
};

}  // namespace shardwell::data
