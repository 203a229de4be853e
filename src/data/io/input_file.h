#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "data/formats/row.h"

struct gzFile_s;

// Reads plain and gzip files, and reports bad input.

namespace shardwell::data {

/// Throws an input error: "<path>: <what>".
[[noreturn]] void bad_input(const std::filesystem::path& path, std::string_view what);

/// Throws an input error: "<path> line 7, column 3: <what>".
[[noreturn]] void bad_row(const std::filesystem::path& path, const BadRow& bad);

/// A file that is read from start to end. It is unpacked on the way if its content is gzip,
/// whatever its name says.
class InputFile {
 public:
  /// Throws an input error if the file cannot be opened.
  explicit InputFile(std::filesystem::path path);

  /// Fills `into`, or as much of it as the file has left, and returns how much. Throws an input
  /// error if the file cannot be read, or is gzip that is damaged or cut off.
  std::size_t read(std::span<std::byte> into);

  /// Goes to an offset, at once unless the file is packed.
  void seek(std::uint64_t offset);

  [[nodiscard]] bool is_packed() const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  struct Close {
    void operator()(gzFile_s* file) const noexcept;
  };

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, Close> file_;
};

}  // namespace shardwell::data
