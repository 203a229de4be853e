#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "wire/settings.h"

// Converts a user's options to the protocol's settings. A usage error names the bad option.

namespace shardwell::runtime {

[[nodiscard]] wire::JobSettings settings_of(const Options& options);
[[nodiscard]] std::optional<std::string> absolute_path(const std::optional<std::string>& path,
                                                       std::string_view option);
[[nodiscard]] bool is_timeout(double seconds);

}  // namespace shardwell::runtime
