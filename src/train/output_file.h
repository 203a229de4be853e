#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace shardwell::train {

/// A file that appears whole or not at all: it is written under another name, and takes its own
/// only in `commit`. Every call throws a storage error that names the file and the cause.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  OutputFile(OutputFile&&) = delete;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  int descriptor_;
};

/// Makes the folder if need be. Throws a usage error unless files can be written in it.
void prepare_folder(const std::filesystem::path& folder);

}  // namespace shardwell::train
