#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Addresses of standing servers, and names of their jobs.

namespace shardwell::cluster {

struct HostPort {
  std::string host;
  std::uint16_t port = 0;

  /// "n07:7070", or "[::1]:7070".
  [[nodiscard]] std::string text() const;
  /// By its spelling alone.
  [[nodiscard]] bool is_loopback() const;
  friend bool operator==(const HostPort&, const HostPort&) = default;
};

// These throw a usage error that quotes what is wrong.
[[nodiscard]] HostPort parse_address(std::string_view text);
/// Between commas, and each only once.
[[nodiscard]] std::vector<HostPort> parse_addresses(std::string_view list);

/// Throws a usage error unless this can name a job, and so a folder.
void check_job_name(std::string_view name);

}  // namespace shardwell::cluster
