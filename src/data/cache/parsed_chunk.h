#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "data/features/label_vocabulary.h"
#include "data/formats/row.h"
#include "data/formats/schema.h"
#include "data/io/mapped_file.h"
#include "data/io/output_file.h"

// A part is the parsed form of a chunk of one file, in three files with one stem:
//
//   .rows     a record per row: the label's spelling and value, the weight if there is one, the
//             numbers, the bags' sizes, and the ids or, if their count varies, where they lie
//   .entries  in that case: each row's ids, then in LIBSVM their values
//   .json     a `ParsedChunkInfo`. It is written last, so a part that has it is whole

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

/// Raise it with every change to these files, or to what parsing makes of a text.
inline constexpr int kPartFormat = 3;

/// The summary of a parsed chunk. Its line numbers count from the start of the chunk.
struct ParsedChunkInfo {
  std::uint64_t begin = 0;  ///< Offsets in the text.
  std::uint64_t end = 0;
  std::uint64_t lines = 0;
  std::uint64_t rows = 0;
  std::uint64_t entries = 0;
  RowDigest digest{};
  std::vector<LabelSpelling> labels{};
  bool lists_all_labels = true;
  ParseWarnings warnings{};
  std::uint64_t skipped = 0;
  std::optional<BadRow> first_bad_row{};  ///< It ended the part, unless it was skipped.
};

/// The layout of a row in a chunk's `.rows` file.
struct RecordLayout {
  explicit RecordLayout(const Schema& schema);

  bool has_weight;
  bool has_values;
  std::size_t numbers;
  std::size_t ids;
  std::size_t bags;
  std::size_t entry_bytes;  ///< 0 if the record has the ids.
  std::size_t bytes;
};

class ParsedChunkWriter {
 public:
  ParsedChunkWriter(std::filesystem::path stem, const Schema& schema);

  void add(LabelVocabulary::Entry label, const Row& row);
  /// Publishes the chunk. This fills in the counts of rows and entries, and the digest.
  void commit(ParsedChunkInfo info, Durability durability);

 private:
  std::filesystem::path stem_;
  RecordLayout layout_;
  OutputFile rows_;
  std::optional<OutputFile> entries_;
  std::uint64_t row_count_ = 0;
  std::uint64_t entry_count_ = 0;
  RowDigest digest_;
  std::vector<std::byte> content_;  // Of the row at hand, from its label's value on.
};

class ParsedChunk {
 public:
  /// Returns nothing if the chunk is missing, or its files are inconsistent.
  [[nodiscard]] static std::optional<ParsedChunk> open(const std::filesystem::path& stem,
                                                       const Schema& schema);

  [[nodiscard]] const ParsedChunkInfo& info() const { return info_; }

  void prefetch(std::uint64_t index) const;
  [[nodiscard]] LabelVocabulary::Entry label(std::uint64_t index) const;
  /// Sets all of `row` but its label.
  void read(std::uint64_t index, Row& row) const;

 private:
  explicit ParsedChunk(const Schema& schema) : layout_(schema) {}

  RecordLayout layout_;
  ParsedChunkInfo info_;
  MappedFile rows_;
  MappedFile entries_;
};

/// Throws an input error for a cached chunk whose content cannot be right.
[[noreturn]] void damaged_cache();

}  // namespace shardwell::data
