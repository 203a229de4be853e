#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "data/cache/chunk_parser.h"
#include "data/cache/content_hash.h"
#include "data/cache/parse_cache_dir.h"

namespace shardwell::data {

/// The rows of some text files, parsed into chunk files and mapped into memory.
///
/// Each worker calls `hash_share`, `parse_share`, `mend`, `open` and `keep`, with a barrier after
/// each.
class ParsedText {
 public:
  struct MappedChunk {
    ParsedChunk part;
    const Source* source = nullptr;
    std::uint64_t first_line = 0;
    std::uint64_t first_row = 0;
  };

  struct RowLocation {
    std::size_t piece = 0;
    std::uint64_t index = 0;
  };

  /// `directory` outlives the calls below.
  ParsedText(std::vector<Source> sources, ParseRules rules, const ParseCacheDir& cache_dir);

  /// With a cache: hashes this worker's share of the files.
  void hash_share() const;

  /// Parses this worker's share of the chunks, unless the cache has them.
  void parse_share();

  /// One worker reparses each chunk that is missing or began at the wrong offset. This is a
  /// separate stage, because on NFS a file must not be replaced once another host has mapped it.
  void mend() const;

  /// Maps the parsed chunks. Throws an input error for the first bad row.
  void open(const Logger& logger);

  /// Moves the parsed chunks into the cache, if there is one.
  void keep() const;

  /// Of all rows, as they were parsed.
  [[nodiscard]] RowDigest digest() const;
  [[nodiscard]] const std::filesystem::path& first_path() const {
    return sources_.front().file.path;
  }
  [[nodiscard]] std::span<const MappedChunk> pieces() const { return pieces_; }
  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] RowLocation locate(std::uint64_t row) const;

 private:
  [[nodiscard]] std::filesystem::path stem(std::size_t chunk) const {
    return folder_ / std::to_string(chunk);
  }
  [[nodiscard]] ParsedChunk open_part(std::size_t chunk, std::uint64_t begin) const;

  std::vector<Source> sources_;
  ParseRules rules_;
  const ParseCacheDir& cache_dir_;
  std::vector<TextChunk> chunks_;
  ContentHash content_;
  std::string name_;  // A hash of the text and the rules, which names the subfolder.
  bool is_cached_ = false;
  std::filesystem::path folder_;
  std::vector<MappedChunk> pieces_;
  std::vector<std::uint64_t> ends_;  // Of each piece's rows.
  std::uint64_t rows_ = 0;
};

}  // namespace shardwell::data
