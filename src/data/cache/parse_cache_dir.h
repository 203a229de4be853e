#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "data/io/output_file.h"

namespace shardwell::data {

/// A number that no other process will draw.
[[nodiscard]] std::uint64_t random_token();

/// A temporary folder through which the workers that see it share the parsing: those of one host
/// or, on a shared file system, all. The destructor removes it, unless its content was moved to the
/// cache. The constructor removes those of killed runs.
class ParseCacheDir {
 public:
  /// Makes the folder in `cache`, or else among the temporary files. `token` names it.
  ParseCacheDir(const std::optional<std::filesystem::path>& cache, std::uint64_t token);
  ParseCacheDir(const ParseCacheDir&) = delete;
  ParseCacheDir& operator=(const ParseCacheDir&) = delete;
  ~ParseCacheDir();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] const std::optional<std::filesystem::path>& cache() const { return cache_; }
  [[nodiscard]] Durability durability() const {
    return cache_ ? Durability::lasting : Durability::scratch;
  }

  /// True for the first worker or thread to ask for a task.
  [[nodiscard]] bool claim(const std::string& task) const;

  /// Divides `task(0)` to `task(count - 1)` among the workers that call this with the same name,
  /// and the cores of each. Once one has returned false or thrown, no more are begun.
  void share_out(const std::string& name, std::size_t count,
                 const std::function<bool(std::size_t)>& task) const;

  /// Once every worker has mapped what it needs: moves the subfolder into the cache, if there is
  /// one.
  void keep(const std::string& subfolder) const;

  /// Once every worker has done that: removes the folder now where mappings outlive their files,
  /// so that a job that is killed leaves nothing behind.
  void clear_early() const;

 private:
  std::optional<std::filesystem::path> cache_;
  std::filesystem::path folder_;
  int lock_ = -1;  // The folder, with a shared lock that tells this host that it is in use.
};

}  // namespace shardwell::data
