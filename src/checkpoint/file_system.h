#pragma once

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

// File operations for checkpoints.

namespace shardwell::checkpoint {

using Path = std::filesystem::path;

/// Throws a storage error such as "cannot write /a/b: No space left on device".
[[noreturn]] void fail_to(const char* action, const Path& path, int code = errno);

/// The file operations that checkpoints need, as an interface so that tests can inject faults.
/// Every call throws a storage error that names the path and the cause.
class FileSystem {
 public:
  // NOLINTBEGIN(*-special-member-functions): interfaces without state.
  class WritableFile {
   public:
    virtual ~WritableFile() = default;
    virtual void append(std::span<const std::byte> bytes) = 0;
    /// Waits until the storage has what was appended.
    virtual void sync() = 0;
    /// Makes the content survive a power cut. Its name needs `sync_folder` too.
    virtual void finish() = 0;
  };

  class ReadableFile {
   public:
    virtual ~ReadableFile() = default;
    [[nodiscard]] virtual std::uint64_t size() const = 0;
    virtual void read(std::uint64_t offset, std::span<std::byte> into) const = 0;
  };
  // NOLINTEND(*-special-member-functions)

  FileSystem() = default;
  FileSystem(const FileSystem&) = delete;
  FileSystem& operator=(const FileSystem&) = delete;
  virtual ~FileSystem() = default;

  /// Makes the file's folder too, if need be.
  [[nodiscard]] virtual std::unique_ptr<WritableFile> create(const Path& path) = 0;
  /// Null if there is no such file.
  [[nodiscard]] virtual std::unique_ptr<ReadableFile> open(const Path& path) = 0;
  /// The names in a folder; none if there is no such folder.
  [[nodiscard]] virtual std::vector<std::string> list(const Path& folder) = 0;
  virtual void rename(const Path& from, const Path& to) = 0;
  /// Gives a finished file a second name, in a folder that exists.
  virtual void link(const Path& from, const Path& to) = 0;
  virtual void sync_folder(const Path& folder) = 0;
  /// A file, or a folder with all that is in it.
  virtual void remove(const Path& path) = 0;
};

class PosixFileSystem final : public FileSystem {
 public:
  /// Makes reads and writes fail from now on, so that long work on another thread ends soon.
  void cancel() { is_cancelled_ = true; }

  [[nodiscard]] std::unique_ptr<WritableFile> create(const Path& path) override;
  [[nodiscard]] std::unique_ptr<ReadableFile> open(const Path& path) override;
  [[nodiscard]] std::vector<std::string> list(const Path& folder) override;
  void rename(const Path& from, const Path& to) override;
  /// Copies the file where the file system has no hard links.
  void link(const Path& from, const Path& to) override;
  void sync_folder(const Path& folder) override;
  void remove(const Path& path) override;

 private:
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace shardwell::checkpoint
