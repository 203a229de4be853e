#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "shardwell/error.h"

// An owning file descriptor, and errors from errno.

namespace shardwell::checkpoint {

/// Throws a storage error such as "cannot write /a/b: No space left on device".
[[noreturn]] inline void fail_to(const char* action, const std::filesystem::path& path,
                                 int code = errno) {
  throw Error(ErrorCategory::storage, "cannot " + std::string(action) + " " + path.string() + ": " +
                                          std::generic_category().message(code));
}

class FileDescriptor {
 public:
  /// On failure it is not open, and `errno` says why.
  FileDescriptor(const std::filesystem::path& path, int flags)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}  // NOLINT(*-vararg)
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&&) = delete;
  ~FileDescriptor() { close(); }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }

  /// A network file system may report a full quota only here.
  bool close() { return !is_open() || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

}  // namespace shardwell::checkpoint
