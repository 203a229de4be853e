#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "data/cache/parsed_chunk.h"
#include "data/formats/source.h"

// Cuts text files into chunks, and parses each into the cache's format.

namespace shardwell::data {

/// The options that affect how text is parsed.
struct ParseRules {
  Schema schema;
  bool skips_bad_rows = false;
  std::size_t most_numeric_labels = 0;  ///< As for `LabelVocabulary`.
};

/// A unit of parsing: the rows of a file that begin at the offsets [begin, end).
struct TextChunk {
  const Source* source = nullptr;
  bool is_first = false;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// Cuts files into chunks by their sizes alone. A compressed file is one chunk, and Parquet is cut
/// between row groups.
[[nodiscard]] std::vector<TextChunk> cut_into_chunks(std::span<const Source> sources);

/// Guesses where a chunk's first row begins. A line may begin inside a quoted field, so only the
/// end of the previous chunk can tell for sure.
[[nodiscard]] std::uint64_t guess_first_row(const TextChunk& chunk);

/// Parses a chunk whose first row begins at `begin`. False if a bad row ended it.
bool parse_chunk(const TextChunk& chunk, std::uint64_t begin, const ParseRules& rules,
                 const std::filesystem::path& stem, Durability durability);

}  // namespace shardwell::data
