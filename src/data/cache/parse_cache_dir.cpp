#include "data/cache/parse_cache_dir.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <future>
#include <random>
#include <vector>

#include "shardwell/error.h"

namespace shardwell::data {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kWorkshopPrefix = "shardwell-";
constexpr std::size_t kTokenDigits = 16;
constexpr std::string_view kHostPrefix = "host ";

/// Returns the name of the file by which this host marks the folder as used.
std::string own_host_mark() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return fmt::format("{}{}", kHostPrefix, name.data());
}

/// The descriptor that holds the lock, or -1.
int lock_folder(const fs::path& folder, int how) {
  // NOLINTNEXTLINE(*-vararg)
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0 || flock(descriptor, how | LOCK_NB) == 0) return descriptor;
  close(descriptor);
  return -1;
}

// A lock may be local to its host, so what another host has used is left for a month.
bool is_abandoned(const fs::path& folder) {
  const std::string name = folder.filename();
  struct stat status {};
  if (!name.starts_with(kWorkshopPrefix) || name.size() != kWorkshopPrefix.size() + kTokenDigits ||
      name.find_first_not_of("0123456789abcdef", kWorkshopPrefix.size()) != std::string::npos ||
      lstat(folder.c_str(), &status) != 0 || status.st_uid != geteuid()) {
    return false;
  }
  std::error_code gone;
  std::vector<std::string> hosts;
  for (fs::directory_iterator file(folder, gone), end; file != end; file.increment(gone)) {
    if (file->path().filename().string().starts_with(kHostPrefix))
      hosts.push_back(file->path().filename());
  }
  const auto age =
      std::chrono::system_clock::now() - std::chrono::system_clock::from_time_t(status.st_mtime);
  if (hosts != std::vector{own_host_mark()} && age < std::chrono::days(30)) return false;
  const int lock = lock_folder(folder, LOCK_EX);
  return lock >= 0 && close(lock) == 0;
}

void remove_abandoned(const fs::path& root, const fs::path& own) {
  std::error_code ignored;
  for (fs::directory_iterator entry(root, ignored), end; entry != end; entry.increment(ignored)) {
    if (entry->path() != own && is_abandoned(entry->path())) fs::remove_all(entry->path(), ignored);
  }
}

std::size_t usable_cores() {
  constexpr int kMost = 16;  // Workers of one host may all be allowed the same cores.
  cpu_set_t cores{};
  const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : kMost;
  return static_cast<std::size_t>(std::min(count, kMost));
}

}  // namespace

std::uint64_t random_token() {
  std::random_device random;
  return std::uint64_t{random()} << 32U | random();
}

ParseCacheDir::ParseCacheDir(const std::optional<fs::path>& cache, std::uint64_t token)
    : cache_(cache) {
  std::error_code error;
  fs::path root = cache ? *cache : fs::temp_directory_path(error);
  if (error) root = "/tmp";  // Slurm passes on a TMPDIR that only the login node has.
  prepare_folder(root, "parsed data");
  folder_ = root / fmt::format("{}{:0{}x}", kWorkshopPrefix, token, kTokenDigits);
  remove_abandoned(root, folder_);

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
  lock_ = lock_folder(folder_, LOCK_SH);
  if (lock_ >= 0) static_cast<void>(claim(own_host_mark()));
}

ParseCacheDir::~ParseCacheDir() {
  std::error_code others_remove_it_too;
  fs::remove_all(folder_, others_remove_it_too);
  if (lock_ >= 0) close(lock_);
}

bool ParseCacheDir::claim(const std::string& task) const {
  // NOLINTNEXTLINE(*-vararg)
  const int file = open((folder_ / task).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file >= 0) close(file);
  return file >= 0;
}

void ParseCacheDir::share_out(const std::string& name, std::size_t count,
                              const std::function<bool(std::size_t)>& task) const {
  const std::string stop = name + ".stop";
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      for (std::size_t i = next++; i < count && access((folder_ / stop).c_str(), F_OK) != 0;
           i = next++) {
        if (claim(fmt::format("{}.{}", name, i)) && !task(i)) static_cast<void>(claim(stop));
      }
    } catch (...) {
      static_cast<void>(claim(stop));
      throw;
    }
  };
  std::vector<std::future<void>> helpers(std::clamp<std::size_t>(count, 1, usable_cores()) - 1);
  for (auto& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (auto& helper : helpers) helper.get();
}

void ParseCacheDir::keep(const std::string& subfolder) const {
  std::error_code another_was_first;
  if (cache_) fs::rename(folder_ / subfolder, *cache_ / subfolder, another_was_first);
}

// On NFS a file that one host removes goes stale on the others.
void ParseCacheDir::clear_early() const {
  struct statfs system {};
  if (statfs(folder_.c_str(), &system) != 0 || system.f_type == NFS_SUPER_MAGIC) return;
  std::error_code others_remove_it_too;
  fs::remove_all(folder_, others_remove_it_too);
}

}  // namespace shardwell::data
