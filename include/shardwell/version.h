#pragma once

#include <string_view>

namespace shardwell {

/// The version of the library that is linked, as "major.minor.patch".
[[nodiscard]] std::string_view version() noexcept;

}  // namespace shardwell
