#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

// What we add to the JSON library: a limit on nesting, strict counts, and optional values.

namespace shardwell::data {

/// Parsers recurse, so check this first. The text need not be valid.
[[nodiscard]] inline bool nests_deeper_than(int levels, std::string_view json) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < json.size() && depth <= levels; ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (c == '[' || c == '{') ++depth;
  }
  return depth > levels;
}

/// The library's own conversions cast any number, be it negative, a fraction or 1e99.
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

/// An unset optional is null.
template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json(nullptr);
  }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
};
