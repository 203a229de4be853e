// Parses and prints the enumerations of the public options.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "shardwell/error.h"
#include "shardwell/options.h"
#include "shardwell/table.h"

namespace shardwell {
namespace {

// In the order of each enumeration.
constexpr auto kModes = std::to_array<std::string_view>({"sync", "async"});
constexpr auto kRoles = std::to_array<std::string_view>({"ps", "worker", "colocated", "evaluator"});
constexpr auto kTransports =
    std::to_array<std::string_view>({"auto", "one-sided", "two-sided", "nccl"});
constexpr auto kDevices = std::to_array<std::string_view>({"auto", "cpu", "cuda"});
constexpr auto kStorages = std::to_array<std::string_view>({"float32", "float16", "bfloat16"});

template <class Enum>
Enum parse(std::string_view what, std::span<const std::string_view> words, std::string_view text) {
  const auto found = std::ranges::find(words, text);
  if (found == words.end()) {
    throw Error(ErrorCategory::usage, fmt::format("\"{}\" is not a {}. Choose from: {}", text, what,
                                                  fmt::join(words, ", ")));
  }
  return static_cast<Enum>(found - words.begin());
}

}  // namespace

std::string_view to_string(Mode mode) { return kModes.at(static_cast<std::size_t>(mode)); }
std::string_view to_string(Role role) { return kRoles.at(static_cast<std::size_t>(role)); }
std::string_view to_string(Transport transport) {
  return kTransports.at(static_cast<std::size_t>(transport));
}
std::string_view to_string(Device device) { return kDevices.at(static_cast<std::size_t>(device)); }
std::string_view to_string(Storage storage) {
  return kStorages.at(static_cast<std::size_t>(storage));
}

Mode parse_mode(std::string_view text) { return parse<Mode>("mode", kModes, text); }
Role parse_role(std::string_view text) { return parse<Role>("role", kRoles, text); }
Transport parse_transport(std::string_view text) {
  return parse<Transport>("transport", kTransports, text);
}
Device parse_device(std::string_view text) { return parse<Device>("device", kDevices, text); }
Storage parse_storage(std::string_view text) {
  return parse<Storage>("storage type", kStorages, text);
}

Compression parse_compression(std::string_view text) {
  constexpr auto kKinds = std::to_array<std::string_view>({"none", "float16", "bfloat16", "top-k"});
  const std::size_t colon = text.starts_with("top-k:") ? text.find(':') : text.size();
  Compression compression{parse<Compression::Kind>("compression", kKinds, text.substr(0, colon))};
  if (colon == text.size()) return compression;
  const auto [stop, error] =
      std::from_chars(text.begin() + colon + 1, text.end(), compression.share);
  if (error == std::errc() && stop == text.end()) return compression;
  throw Error(ErrorCategory::usage,
              fmt::format("\"{}\" is not top-k with a share, such as top-k:0.01", text));
}

Ps parse_ps(std::string_view text) {
  if (text == "auto") return Ps::automatic();
  if (text == "colocated") return Ps::colocated();
  int count = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, count);
  if (error != std::errc() || stop != end || count < 1) {
    throw Error(
        ErrorCategory::usage,
        fmt::format("\"{}\" is not a number of ps ranks. Give 1 or more, auto or colocated", text));
  }
  return Ps::dedicated(count);
}

}  // namespace shardwell
