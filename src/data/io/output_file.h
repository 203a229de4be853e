#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

// Writes files atomically.

namespace shardwell::data {

/// Whether a file must survive a power cut.
enum class Durability : std::uint8_t { lasting, scratch };

/// A file that appears whole or not at all: it is written under a name of its own, and takes the
/// given one only in `commit`. Every call throws a storage error that names the file and the cause.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Appends, through a buffer.
  void write(std::span<const std::byte> bytes) {
    if (bytes.size() > buffer_->size() - buffered_) [[unlikely]]
      return write_across_blocks(bytes);
    std::copy(bytes.begin(), bytes.end(), buffer_->data() + buffered_);
    buffered_ += bytes.size();
  }
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  /// Writes beyond what is appended.
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes);

  void commit(Durability durability = Durability::lasting);

 private:
  // Whole blocks of this size can become huge pages of the page cache. Shuffled reads from a
  // mapping of the file then miss the TLB far less often.
  using Block = std::array<std::byte, std::size_t{2} << 20U>;

  void write_across_blocks(std::span<const std::byte> bytes);
  void flush();
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  int descriptor_;
  std::unique_ptr<Block> buffer_;
  std::size_t buffered_ = 0;
  std::uint64_t flushed_ = 0;
};

/// Removes what killed writers of this file have left. None may be at work.
void remove_drafts_of(const std::filesystem::path& path);

/// Makes the folder if need be. Throws a usage error unless files can be written in it.
void prepare_folder(const std::filesystem::path& folder, std::string_view for_what);

}  // namespace shardwell::data
