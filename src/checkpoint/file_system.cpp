#include "checkpoint/file_system.h"

#include <sys/stat.h>

#include <cstdio>
#include <system_error>

#include "shardwell/error.h"
#include "store/file_descriptor.h"

namespace shardwell::checkpoint {

void fail_to(const char* action, const Path& path, int code) {
  throw Error(ErrorCategory::storage, "cannot " + std::string(action) + " " + path.string() + ": " +
                                          std::generic_category().message(code));
}

namespace {

using store::FileDescriptor;

class PosixOutput final : public FileSystem::WritableFile {
 public:
  PosixOutput(Path path, const std::atomic<bool>& is_cancelled)
      : path_(std::move(path)),
        is_cancelled_(is_cancelled),
        file_(path_, O_WRONLY | O_CREAT | O_EXCL) {
    if (!file_.is_open()) fail_to("write", path_);
  }

  void append(std::span<const std::byte> bytes) override {
    if (is_cancelled_) fail_to("write", path_, ECANCELED);
    while (!bytes.empty()) {
      const ssize_t count = write(file_.get(), bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) fail_to("write", path_);
      if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
    }
  }

  // Dropping the cached pages makes the read-back test the storage, not this host's memory.
  void sync() override {
    if (fsync(file_.get()) != 0) fail_to("write", path_);
    posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
  }

  void finish() override {
    sync();
    if (!file_.close()) fail_to("write", path_);
  }

 private:
  Path path_;
  const std::atomic<bool>& is_cancelled_;
  FileDescriptor file_;
};

class PosixInput final : public FileSystem::ReadableFile {
 public:
  PosixInput(Path path, FileDescriptor file, const std::atomic<bool>& is_cancelled)
      : path_(std::move(path)), is_cancelled_(is_cancelled), file_(std::move(file)) {}

  [[nodiscard]] std::uint64_t size() const override {
    struct stat status {};
    if (fstat(file_.get(), &status) != 0) fail_to("read", path_);
    return static_cast<std::uint64_t>(status.st_size);
  }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    if (is_cancelled_) fail_to("read", path_, ECANCELED);
    for (std::size_t done = 0; done < into.size();) {
      const ssize_t count =
          pread(file_.get(), &into[done], into.size() - done, static_cast<off_t>(offset + done));
      if (count == 0) fail_to("read", path_, ENODATA);
      if (count < 0 && errno != EINTR) fail_to("read", path_);
      if (count > 0) done += static_cast<std::size_t>(count);
    }
  }

 private:
  Path path_;
  const std::atomic<bool>& is_cancelled_;
  FileDescriptor file_;
};

}  // namespace

std::unique_ptr<FileSystem::WritableFile> PosixFileSystem::create(const Path& path) {
  if (mkdir(path.parent_path().c_str(), 0777) != 0 && errno != EEXIST)
    fail_to("make", path.parent_path());
  return std::make_unique<PosixOutput>(path, is_cancelled_);
}

std::unique_ptr<FileSystem::ReadableFile> PosixFileSystem::open(const Path& path) {
  FileDescriptor file(path, O_RDONLY);
  if (file.is_open()) return std::make_unique<PosixInput>(path, std::move(file), is_cancelled_);
  if (errno != ENOENT && errno != ENOTDIR) fail_to("read", path);
  return nullptr;
}

std::vector<std::string> PosixFileSystem::list(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error && error.value() != ENOENT && error.value() != ENOTDIR)
    fail_to("list", folder, error.value());
  return names;
}

// NFS may report a failure for a rename that happened, when its reply was lost.
void PosixFileSystem::rename(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) == 0) return;
  const int code = errno;
  if (access(from.c_str(), F_OK) == 0 || access(to.c_str(), F_OK) != 0)
    fail_to("rename", from, code);
}

// Mounts of object stores and of SMB shares have no hard links, and say so in several ways.
void PosixFileSystem::link(const Path& from, const Path& to) {
  if (::link(from.c_str(), to.c_str()) == 0) return;
  if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS && errno != EMLINK && errno != EXDEV)
    fail_to("link", to);
  std::error_code error;
  std::filesystem::copy_file(from, to, error);
  if (error) fail_to("write", to, error.value());
  const FileDescriptor copy(to, O_WRONLY);
  if (!copy.is_open() || fsync(copy.get()) != 0) fail_to("write", to);
}

void PosixFileSystem::sync_folder(const Path& folder) {
  const FileDescriptor opened(folder, O_RDONLY | O_DIRECTORY);
  if (!opened.is_open() || (fsync(opened.get()) != 0 && errno != EINVAL)) fail_to("sync", folder);
}

void PosixFileSystem::remove(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) fail_to("remove", path, error.value());
}

}  // namespace shardwell::checkpoint
