#include "data/cache/content_hash.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>

#include "data/io/data_files.h"

namespace shardwell::data {

std::string hash_of_text(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

ContentHash::ContentHash(std::span<const Source> sources, const ParseCacheDir& cache_dir)
    : cache_dir_(cache_dir) {
  constexpr std::uint64_t kLeastBytes = std::uint64_t{32} << 20U;
  constexpr std::uint64_t kMostCuts = 1024;
  std::uint64_t total = 0;
  for (const Source& source : sources) total += source.file.size;
  const std::uint64_t bytes = std::max(kLeastBytes, total / kMostCuts);
  for (const Source& source : sources) {
    const DataFile& file = source.file;
    for (std::uint64_t begin = 0; begin < file.size; begin += bytes)
      chunks_.push_back({file.path, begin, std::min<std::uint64_t>(begin + bytes, file.size)});
  }
  stamp_ = current_stamp();
}

std::string ContentHash::current_stamp() const {
  std::string facts;
  std::error_code gone;
  for (const auto& [file, begin, end] : chunks_) {
    if (begin > 0) continue;
    facts += fmt::format("{} {} {}\n", canonical(file, gone).string(), file_size(file, gone),
                         last_write_time(file, gone).time_since_epoch().count());
  }
  return hash_of_text(facts);
}

std::string ContentHash::read(const FileRange& chunk) {
  constexpr std::uint64_t kBlock = std::uint64_t{256} << 10U;  // It stays in the cache.
  std::ifstream file(chunk.file, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(chunk.begin));
  std::string block;
  std::string hashes;
  for (std::uint64_t at = chunk.begin; at < chunk.end; at += kBlock) {
    block.resize(std::min(kBlock, chunk.end - at));
    if (!file.read(block.data(), std::ssize(block)))
      bad_input(chunk.file, "it cannot be read to its end, or has changed meanwhile");
    hashes += hash_of_text(block);
  }
  return hash_of_text(hashes);
}

std::filesystem::path ContentHash::result_of(std::size_t chunk) const {
  return cache_dir_.folder() / fmt::format("{}.hash-of-{}", stamp_, chunk);
}

void ContentHash::read_share() const {
  cache_dir_.share_out(stamp_ + ".hash", chunks_.size(), [this](std::size_t i) {
    OutputFile result(result_of(i));
    result.write(read(chunks_[i]));
    result.commit(Durability::scratch);
    return true;
  });
}

// NFS may not show another host's result yet.
std::string ContentHash::value() const {
  std::string hashes;
  for (std::size_t i = 0; i < chunks_.size(); ++i) {
    std::string hash;
    if (!(std::ifstream(result_of(i)) >> hash)) hash = read(chunks_[i]);
    hashes += fmt::format("{} {}\n", chunks_[i].begin, hash);
  }
  return hash_of_text(hashes);
}

}  // namespace shardwell::data
