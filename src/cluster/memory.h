#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

// How much memory is free, under the host's and the cgroups' limits.

namespace shardwell::cluster {

/// Gives a small file's content, or nothing if it cannot be read.
using ReadFile = std::function<std::optional<std::string>(const std::string& path)>;

[[nodiscard]] std::optional<std::string> read_system_file(const std::string& path);

/// The bytes that this process and its neighbours can still take: the least that the host and each
/// enclosing cgroup (version 1 or 2) have left. The page cache counts as free.
[[nodiscard]] std::uint64_t free_memory(const ReadFile& read = read_system_file);

/// What a ps may take by default, if its host has `ps_ranks` of them.
[[nodiscard]] std::uint64_t memory_for_one_of(std::ptrdiff_t ps_ranks);

}  // namespace shardwell::cluster
