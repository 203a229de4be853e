#pragma once

#include <memory>
#include <vector>

#include "cli/flags.h"
#include "cluster/address.h"
#include "shardwell/options.h"
#include "transport/socket/event_loop.h"

// The flags that name standing servers.

namespace shardwell::cli {

inline constexpr Flag kSecretFlag{"secret-file", "FILE",
                                  "Holds the shared secret (default SHARDWELL_SECRET, "
                                  "SHARDWELL_SECRET_FILE, or on loopback your own)"};

/// The flags that name standing servers, and `more`.
[[nodiscard]] FlagGroup server_flags(std::vector<Flag> more);
void read_servers(const Flags& flags, Options& options);

/// For a command that only calls servers.
struct Servers {
  explicit Servers(const Flags& flags);

  std::vector<cluster::HostPort> addresses;
  std::unique_ptr<transport::EventLoop> event_loop;
};

}  // namespace shardwell::cli
