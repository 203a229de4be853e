#include "runtime/standing/control_connection.h"

#include <fmt/format.h>

#include <map>

#include "runtime/bootstrap/collective.h"

namespace shardwell::runtime {
namespace {

/// `failed` is told of each server that cannot be reached.
template <class Failed>
std::map<wire::PsIndex, ControlConnection> call_all(transport::EventLoop& event_loop,
                                                    std::span<const cluster::HostPort> given,
                                                    wire::Duration timeout, Failed failed) {
  std::map<wire::PsIndex, ControlConnection> lines;
  std::vector<std::string> listed;
  const auto call = [&](const cluster::HostPort& address) {
    try {
      ControlConnection line(event_loop, address, timeout);
      if (listed.empty()) listed = line.hello().cluster;
      const wire::PsIndex index = line.hello().index;
      require(
          (line.hello().cluster == listed || line.hello().cluster.empty()) &&
              !lines.contains(index),
          fmt::format("{} and {} are not two servers of one cluster. Give each the same --cluster",
                      lines.empty() ? "" : lines.begin()->second.name(), line.name()));
      lines.emplace(index, std::move(line));
    } catch (const Error& error) {
      failed(error);
    }
  };
  for (const cluster::HostPort& address : given) call(address);
  for (wire::PsIndex ps = 0; given.size() < listed.size() && ps < listed.size(); ++ps) {
    if (!lines.contains(ps)) call(cluster::parse_address(listed[ps]));
  }
  return lines;
}

}  // namespace

ControlConnection::ControlConnection(transport::EventLoop& event_loop,
                                     const cluster::HostPort& address, wire::Duration timeout)
    : connection_(event_loop.dial(address.host, address.port)) {
  try {
    connection_.set_timeout(timeout);
    hello_ = connection_.await<wire::ServerHello>();
    if (!hello_.cluster.empty() && hello_.index >= hello_.cluster.size()) wire::malformed();
  } catch (const Error& error) {
    throw Error(error.category(),
                fmt::format("cannot reach the ps at {}: {}", address.text(), error.what()));
  }
  name_ = fmt::format("ps {} (at {})", hello_.index, address.text());
}

std::vector<ControlConnection> call_cluster(transport::EventLoop& event_loop,
                                            std::span<const cluster::HostPort> given,
                                            wire::Duration timeout) {
  std::vector<ControlConnection> lines;
  for (auto& [index, line] :
       call_all(event_loop, given, timeout, [](const Error& error) { throw Error(error); }))
    lines.push_back(std::move(line));
  return lines;
}

void stop_cluster(transport::EventLoop& event_loop, std::span<const cluster::HostPort> given) {
  std::optional<Error> first;
  const auto note = [&](const Error& error) {
    if (!first) first = error;
  };
  for (auto& [index, line] : call_all(event_loop, given, std::chrono::seconds(10), note)) {
    try {
      line.ask<wire::Ack>(wire::StopServer{});
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::storage) throw;  // ps 0 needs the others to save.
      note(error);
    }
  }
  if (first) throw Error(*first);
}

}  // namespace shardwell::runtime
