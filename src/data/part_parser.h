#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "data/part.h"
#include "data/text_source.h"

// Cuts text files into chunks, and parses each into the cache's format.

namespace shardwell::data {

/// The options that affect how text is parsed.
struct ParseRules {
  Schema schema;
  bool skips_bad_rows = false;
  std::size_t most_numeric_labels = 0;  ///< As for `LabelLog`.
};

/// A unit of parsing: the rows of a file that begin at the offsets [begin, end).
struct Stretch {
  const TextSource* source = nullptr;
  bool is_first = false;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// Cuts files into chunks by their sizes alone. A compressed file is one chunk.
[[nodiscard]] std::vector<Stretch> cut_into_stretches(std::span<const TextSource> sources);

/// Guesses where a chunk's first row begins. A line may begin inside a quoted field, so only the
/// end of the previous chunk can tell for sure.
[[nodiscard]] std::uint64_t guess_first_row(const Stretch& stretch);

/// Parses a stretch whose first row begins at `begin`. False if a bad row ended it.
bool parse_stretch(const Stretch& stretch, std::uint64_t begin, const ParseRules& rules,
                   const std::filesystem::path& stem, Durability durability);

}  // namespace shardwell::data
