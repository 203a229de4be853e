#include "runtime/standing/servers.h"

#include <fmt/format.h>

#include <map>

#include "runtime/collective.h"

namespace shardwell::runtime {
namespace {

/// `failed` is told of each server that cannot be reached.
template <class Failed>
std::map<wire::PsIndex, Line> call_all(transport::Switchboard& switchboard,
                                       std::span<const cluster::Address> given,
                                       wire::Duration timeout, Failed failed) {
  std::map<wire::PsIndex, Line> lines;
  std::vector<std::string> listed;
  const auto call = [&](const cluster::Address& address) {
    try {
      Line line(switchboard, address, timeout);
      if (listed.empty()) listed = line.greeting().cluster;
      const wire::PsIndex index = line.greeting().index;
      require(
          (line.greeting().cluster == listed || line.greeting().cluster.empty()) &&
              !lines.contains(index),
          fmt::format("{} and {} are not two servers of one cluster. Give each the same --cluster",
                      lines.empty() ? "" : lines.begin()->second.name(), line.name()));
      lines.emplace(index, std::move(line));
    } catch (const Error& error) {
      failed(error);
    }
  };
  for (const cluster::Address& address : given) call(address);
  for (wire::PsIndex ps = 0; given.size() < listed.size() && ps < listed.size(); ++ps) {
    if (!lines.contains(ps)) call(cluster::parse_address(listed[ps]));
  }
  return lines;
}

}  // namespace

Line::Line(transport::Switchboard& switchboard, const cluster::Address& address,
           wire::Duration timeout)
    : connection_(switchboard.dial(address.host, address.port)) {
  try {
    connection_.set_timeout(timeout);
    greeting_ = connection_.await<wire::Greeting>();
    if (!greeting_.cluster.empty() && greeting_.index >= greeting_.cluster.size())
      wire::malformed();
  } catch (const Error& error) {
    throw Error(error.category(),
                fmt::format("cannot reach the ps at {}: {}", address.text(), error.what()));
  }
  name_ = fmt::format("ps {} (at {})", greeting_.index, address.text());
}

std::vector<Line> call_cluster(transport::Switchboard& switchboard,
                               std::span<const cluster::Address> given, wire::Duration timeout) {
  std::vector<Line> lines;
  for (auto& [index, line] :
       call_all(switchboard, given, timeout, [](const Error& error) { throw Error(error); }))
    lines.push_back(std::move(line));
  return lines;
}

void stop_cluster(transport::Switchboard& switchboard, std::span<const cluster::Address> given) {
  std::optional<Error> first;
  const auto note = [&](const Error& error) {
    if (!first) first = error;
  };
  for (auto& [index, line] : call_all(switchboard, given, std::chrono::seconds(10), note)) {
    try {
      line.ask<wire::Agreed>(wire::StopServer{});
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::storage) throw;  // ps 0 needs the others to save.
      note(error);
    }
  }
  if (first) throw Error(*first);
}

}  // namespace shardwell::runtime
