#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/cache/parse_cache_dir.h"
#include "data/formats/source.h"

namespace shardwell::data {

/// 128 bits of XXH3, in hexadecimal.
[[nodiscard]] std::string hash_of_text(std::string_view text);

/// A hash of every byte of some files, which is their key in the cache. The workers share the
/// reading: each calls `read_share`, waits for the others, and then calls `value`.
class ContentHash {
 public:
  /// `directory` outlives this.
  ContentHash(std::span<const Source> sources, const ParseCacheDir& cache_dir);

  void read_share() const;
  [[nodiscard]] std::string value() const;

  /// A hash of the files' sizes and times, which identifies them while the job loads.
  [[nodiscard]] const std::string& stamp() const { return stamp_; }
  /// Whether no file has been written since this was made.
  [[nodiscard]] bool is_current() const { return current_stamp() == stamp_; }

 private:
  struct FileRange {
    std::filesystem::path file;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  [[nodiscard]] std::string current_stamp() const;
  [[nodiscard]] static std::string read(const FileRange& chunk);
  [[nodiscard]] std::filesystem::path result_of(std::size_t chunk) const;

  const ParseCacheDir& cache_dir_;
  std::vector<FileRange> chunks_;
  std::string stamp_;
};

}  // namespace shardwell::data
