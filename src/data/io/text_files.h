#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

// Lists the user's files, and detects their compression and encoding.

namespace shardwell::data {

/// A file of text, plain or gzip.
struct TextFile {
  std::filesystem::path path;
  std::uint64_t size = 0;  ///< On disk.
  bool is_packed = false;
  std::string encoding = "UTF-8";  ///< Single bytes count as that: see `as_utf8`.
  std::size_t unit = 1;            ///< Bytes in the encoding's smallest character.

  /// Whether an offset in the text is one in the file.
  [[nodiscard]] bool is_seekable() const { return !is_packed && unit == 1; }
};

/// Looks at a file's start. Throws an input error that names the format, and a way to convert it,
/// if it is not text.
[[nodiscard]] TextFile inspect_file(const std::filesystem::path& path);

/// The files that `paths` name, in order. A folder stands for those in and below it, by name, but
/// for hidden ones, markers such as `_SUCCESS`, checksums and READMEs.
[[nodiscard]] std::vector<TextFile> list_text_files(std::span<const std::filesystem::path> paths);

}  // namespace shardwell::data
