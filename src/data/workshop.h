#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "data/output_file.h"

namespace shardwell::data {

/// A number that no other process will draw.
[[nodiscard]] std::uint64_t random_token();

/// A folder in which the workers that see it divide up the parsing: those of one host or, on a
/// shared file system, all. It goes with the object, unless its content has been kept.
class Workshop {
 public:
  /// Makes the folder in `cache`, or else among the temporary files. `token` names it.
  Workshop(const std::optional<std::filesystem::path>& cache, std::uint64_t token);
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  Workshop(Workshop&&) = delete;
  Workshop& operator=(Workshop&&) = delete;
  ~Workshop();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] const std::optional<std::filesystem::path>& cache() const { return cache_; }
  [[nodiscard]] Durability durability() const {
    return cache_ ? Durability::lasting : Durability::scratch;
  }

  /// True for the first worker or thread to ask for a task.
  [[nodiscard]] bool claim(const std::string& task) const;
  [[nodiscard]] bool is_claimed(const std::string& task) const;

  /// Once every worker has mapped what it needs: moves the subfolder into the cache, if there is
  /// one.
  void keep(const std::string& subfolder) const;

  /// Once every worker has done that: removes the folder now where mappings outlive their files,
  /// so that a job that is killed leaves nothing behind.
  void clear_early() const;

 private:
  std::optional<std::filesystem::path> cache_;
  std::filesystem::path folder_;
};

}  // namespace shardwell::data
