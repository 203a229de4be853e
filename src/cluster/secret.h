#pragma once

#include <optional>
#include <span>
#include <string>

#include "cluster/address.h"
#include "cluster/environment.h"

namespace shardwell::cluster {

/// The secret for connections to these addresses: from `file`, else from the environment, else, if
/// all are on loopback, the user's own, which is made if need be. No error ever quotes it.
[[nodiscard]] std::string find_secret(const std::optional<std::string>& file,
                                      std::span<const HostPort> addresses,
                                      const Environment& environment);

}  // namespace shardwell::cluster
