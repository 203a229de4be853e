#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/address.h"
#include "store/memory_budget.h"
#include "wire/roster.h"
#include "wire/settings.h"

namespace shardwell::runtime {

/// The configuration of one standing server.
struct ServerConfig {
  cluster::HostPort listen;
  std::vector<cluster::HostPort>
      cluster;  ///< Empty for a single server, or if it `learns_cluster`.
  wire::PsIndex index = 0;
  std::optional<std::string> secret_file{};
  std::optional<std::filesystem::path> out{};
  std::optional<std::size_t> memory_limit{};  ///< For all jobs together.

  /// For a ps of `TF_CONFIG`: it serves one job, and exits when that is done or has been without
  /// workers for this long.
  std::optional<wire::Duration> one_job_timeout{};
  /// For a ps of a sparse `TF_CONFIG`: `cluster` is empty until the first caller has told it.
  bool learns_cluster = false;

  /// What the jobs hold.
  std::shared_ptr<store::MemoryBudget::Total> memory_used =
      std::make_shared<store::MemoryBudget::Total>();

  [[nodiscard]] std::vector<std::string> addresses() const {
    std::vector<std::string> texts;
    texts.reserve(cluster.size());
    for (const cluster::HostPort& address : cluster) texts.push_back(address.text());
    return texts;
  }

  /// What `Options::out` would be for the job.
  [[nodiscard]] std::optional<std::filesystem::path> out_of(const std::string& job) const {
    return out && !one_job_timeout ? std::optional(*out / job) : out;
  }
};

}  // namespace shardwell::runtime
