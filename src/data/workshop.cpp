#include "data/workshop.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "shardwell/error.h"

namespace shardwell::data {

namespace fs = std::filesystem;

std::uint64_t random_token() {
  std::random_device random;
  return std::uint64_t{random()} << 32U | random();
}

Workshop::Workshop(const std::optional<fs::path>& cache, std::uint64_t token) : cache_(cache) {
  std::error_code error;
  fs::path root = cache ? *cache : fs::temp_directory_path(error);
  if (error) root = "/tmp";  // Slurm passes on a TMPDIR that only the login node has.
  prepare_folder(root, "parsed data");
  folder_ = root / fmt::format("shardwell-{:016x}", token);

  struct stat status {};
  if ((mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      lstat(folder_.c_str(), &status) != 0) {
    throw Error(ErrorCategory::storage, fmt::format("cannot make {}: {}", folder_.string(),
                                                    std::generic_category().message(errno)));
  }
  if (!cache && status.st_uid != geteuid()) {
    throw Error(ErrorCategory::storage,
                fmt::format("{} belongs to another user", folder_.string()));
  }
}

Workshop::~Workshop() {
  std::error_code others_remove_it_too;
  fs::remove_all(folder_, others_remove_it_too);
}

bool Workshop::claim(const std::string& task) const {
  // NOLINTNEXTLINE(*-vararg)
  const int file = open((folder_ / task).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file >= 0) close(file);
  return file >= 0;
}

bool Workshop::is_claimed(const std::string& task) const {
  return access((folder_ / task).c_str(), F_OK) == 0;
}

void Workshop::keep(const std::string& subfolder) const {
  std::error_code another_was_first;
  if (cache_) fs::rename(folder_ / subfolder, *cache_ / subfolder, another_was_first);
}

// On NFS a file that one host removes goes stale on the others.
void Workshop::clear_early() const {
  struct statfs system {};
  if (statfs(folder_.c_str(), &system) != 0 || system.f_type == NFS_SUPER_MAGIC) return;
  std::error_code others_remove_it_too;
  fs::remove_all(folder_, others_remove_it_too);
}

}  // namespace shardwell::data
