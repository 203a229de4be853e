#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/io/mapped_file.h"
#include "data/io/output_file.h"

// Reads and writes the safetensors format.

namespace shardwell::train {

/// What a safetensors header says of one tensor, whose elements are row-major.
struct TensorEntry {
  enum class Type : std::uint8_t { float32, uint64, int64 };

  std::string name;
  Type type = Type::float32;
  std::vector<std::uint64_t> shape;
};

using Metadata = std::map<std::string, std::string>;

/// Streams a file in the safetensors format. Every element is aligned to its size.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const std::filesystem::path& path, std::vector<TensorEntry> entries,
                    const Metadata& metadata);

  /// Appends to one tensor's elements.
  void write(const std::string& name, std::span<const std::byte> bytes);

  /// Makes the file appear. All elements must have been written.
  void commit();

 private:
  struct Gap {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  data::OutputFile file_;
  std::uint64_t data_offset_ = 0;
  std::map<std::string, Gap> unwritten_;
};

/// Maps a safetensors file. Every call throws a `std::exception` that says what is wrong with it.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }
  [[nodiscard]] std::uint64_t extent(const std::string& name, std::size_t dimension) const;

  /// The elements of a tensor that has just this type and shape.
  [[nodiscard]] std::span<const float> floats(const std::string& name,
                                              const std::vector<std::uint64_t>& shape) const;
  [[nodiscard]] std::span<const std::uint64_t> ids(const std::string& name) const;

 private:
  struct Stored {
    std::string type;
    std::vector<std::uint64_t> shape;
    std::span<const std::byte> bytes;
  };

  [[nodiscard]] const Stored& find(const std::string& name) const;
  template <class T>
  [[nodiscard]] std::span<const T> elements(const TensorEntry& expected) const;

  data::MappedFile file_;
  Metadata metadata_;
  std::map<std::string, Stored> tensors_;
};

}  // namespace shardwell::train
