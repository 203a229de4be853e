#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "train/output_file.h"

namespace shardwell::train {

/// Streams a file in the safetensors format: first all that the header says, then the bytes.
class SafetensorsWriter {
 public:
  enum class Type : std::uint8_t { float32, uint64 };

  struct Entry {
    std::string name;
    Type type = Type::float32;
    std::vector<std::uint64_t> shape;
  };

  SafetensorsWriter(const std::filesystem::path& path, std::span<const Entry> entries,
                    const std::map<std::string, std::string>& metadata);

  /// Appends to the entries' elements, which follow each other in order and are row-major.
  void write(std::span<const std::byte> bytes);

  /// Makes the file appear. All elements must have been written.
  void commit();

 private:
  OutputFile file_;
  std::uint64_t missing_ = 0;
};

}  // namespace shardwell::train
