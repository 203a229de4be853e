#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <vector>

// The library's own conversions cast any number, be it negative, a fraction or 1e99.

// Reads counts from JSON strictly.

namespace shardwell::data {

[[nodiscard]] inline std::uint64_t count_in(const nlohmann::json& json) {
  if (!json.is_number_unsigned()) throw std::range_error("a count is not a whole number from 0");
  return json.get<std::uint64_t>();
}

[[nodiscard]] inline std::vector<std::uint64_t> counts_in(const nlohmann::json& json) {
  std::vector<std::uint64_t> counts;
  for (const auto& each : json.get_ref<const nlohmann::json::array_t&>())
    counts.push_back(count_in(each));
  return counts;
}

}  // namespace shardwell::data
