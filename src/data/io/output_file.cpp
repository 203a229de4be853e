#include "data/io/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "shardwell/error.h"

namespace shardwell::data {

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)),
      draft_(fmt::format("{}.{:08x}.partial", path_.string(), std::random_device()())),
      // NOLINTNEXTLINE(*-vararg)
      descriptor_(open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)),
      buffer_(std::make_unique_for_overwrite<Block>()) {
  if (descriptor_ < 0) fail();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::write_across_blocks(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (buffered_ == buffer_->size()) flush();
    const std::size_t count = std::min(bytes.size(), buffer_->size() - buffered_);
    std::copy_n(bytes.data(), count, buffer_->data() + buffered_);
    buffered_ += count;
    bytes = bytes.subspan(count);
  }
}

void OutputFile::flush() {
  write_at(flushed_, std::span(*buffer_).first(buffered_));
  flushed_ += std::exchange(buffered_, 0);
}

void OutputFile::write_at(std::uint64_t offset, std::span<const std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

void OutputFile::commit(Durability durability) {
  flush();
  if (durability == Durability::lasting && fsync(descriptor_) != 0) fail();
  // A network file system may report a full quota only at the close.
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail();
  draft_.clear();
  if (durability == Durability::scratch) return;
  const std::filesystem::path folder = std::filesystem::absolute(path_).parent_path();
  descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);  // NOLINT(*-vararg)
  if (descriptor_ >= 0 && fsync(descriptor_) != 0 && errno != EINVAL) fail();
}

void OutputFile::fail() const {
  const std::string cause = std::generic_category().message(errno);
  throw Error(ErrorCategory::storage, fmt::format("cannot write {}: {}", path_.string(), cause));
}

void remove_drafts_of(const std::filesystem::path& path) {
  const std::string stem = path.filename().string() + ".";
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(stem) && name.substr(std::min(name.size(), stem.size() + 8)) == ".partial")
      unlink(entry.path().c_str());
  }
}

void prepare_folder(const std::filesystem::path& folder, std::string_view for_what) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0)
    error.assign(errno, std::generic_category());
  if (error) {
    throw Error(ErrorCategory::usage, fmt::format("cannot write {} to {}: {}", for_what,
                                                  folder.string(), error.message()));
  }
}

}  // namespace shardwell::data
