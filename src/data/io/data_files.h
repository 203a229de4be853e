#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/row.h"

namespace arrow::io {
class InputStream;
}

// Lists the user's files, tells their formats apart, and undoes their compression.

namespace shardwell::data {

enum class Container : std::uint8_t { text, json_lines, parquet, feather };

struct DataFile {
  std::filesystem::path path;
  std::uint64_t size = 0;  ///< On disk.
  Container container = Container::text;
  std::string compression{};
  std::string encoding{};  ///< Empty for UTF-8.
  /// The `name=value` folders between a Parquet file and the folder that the user named.
  std::vector<std::pair<std::string, std::string>> partition{};

  [[nodiscard]] bool has_lines() const { return container <= Container::json_lines; }
  /// Whether an offset in the text is one in the file.
  [[nodiscard]] bool is_seekable() const { return compression.empty() && encoding.empty(); }
  /// `FILE line 7`, or `FILE row 7`.
  [[nodiscard]] std::string place(std::uint64_t line) const;
};

/// Throws an input error: "<path>: <what>".
[[noreturn]] void bad_input(const std::filesystem::path& path, std::string_view what);
/// Throws an input error: "<path> line 7, column 3: <what>".
[[noreturn]] void bad_row(const DataFile& file, const BadRow& bad);

/// A file's bytes, decompressed if their start says so. Only a plain file heeds `offset`.
[[nodiscard]] std::shared_ptr<arrow::io::InputStream> open_bytes(const std::filesystem::path& path,
                                                                 std::uint64_t offset = 0);

/// The files that `paths` name, in order. A folder stands for those in and below it, by name, but
/// for hidden ones, markers such as `_SUCCESS`, checksums and READMEs. Throws an input error that
/// names any other format, and a way to convert it.
[[nodiscard]] std::vector<DataFile> list_data_files(std::span<const std::filesystem::path> paths,
                                                    const std::string& encoding);

/// Whether data that starts so is Parquet, Feather or compressed.
[[nodiscard]] bool is_binary_format(std::string_view start);

}  // namespace shardwell::data
