#include "cluster/address.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "shardwell/error.h"

namespace shardwell::cluster {
namespace {

constexpr std::string_view kNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

}  // namespace

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool HostPort::is_loopback() const {
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

HostPort parse_address(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool is_bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);

  HostPort address{std::string(host)};
  const std::string_view port = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.begin(), port.end(), address.port);
  const std::string letters = std::string(kNameLetters) + (is_bracketed ? ":%" : "");
  if (error != std::errc() || end != port.end() || host.empty() ||
      host.find_first_not_of(letters) != std::string_view::npos) {
    throw Error(ErrorCategory::usage,
                fmt::format("\"{}\" is not HOST:PORT, such as n07:7070 or [::1]:7070", text));
  }
  return address;
}

std::vector<HostPort> parse_addresses(std::string_view list) {
  std::vector<HostPort> addresses;
  for (std::size_t begin = 0, end = 0; begin <= list.size(); begin = end + 1) {
    end = std::min(list.size(), list.find(',', begin));
    addresses.push_back(parse_address(list.substr(begin, end - begin)));
    if (std::ranges::count(addresses, addresses.back()) > 1)
      throw Error(ErrorCategory::usage, addresses.back().text() + " is listed twice");
  }
  return addresses;
}

void check_job_name(std::string_view name) {
  if (!name.empty() && name.size() <= 100 && name.front() != '.' &&
      name.find_first_not_of(kNameLetters) == std::string_view::npos)
    return;
  throw Error(
      ErrorCategory::usage,
      "a job's name has up to 100 letters, digits, dashes, underscores and dots, and no dot first");
}

}  // namespace shardwell::cluster
