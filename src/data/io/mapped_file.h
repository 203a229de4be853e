#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace shardwell::data {

/// A file's bytes, which the kernel reads when they are touched and may drop again. They stay when
/// the file is removed or replaced.
class MappedFile {
 public:
  MappedFile() = default;
  /// Throws an input error if the file cannot be mapped.
  explicit MappedFile(const std::filesystem::path& path);

  [[nodiscard]] std::size_t size() const { return memory_ ? memory_.get_deleter().bytes : 0; }
  [[nodiscard]] const std::byte* data() const { return memory_.get(); }

  template <class T>
  [[nodiscard]] std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data()), size() / sizeof(T)};
  }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* memory) const noexcept;
  };

  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace shardwell::data
