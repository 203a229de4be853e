#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "transport/socket/connection.h"

namespace shardwell::transport {

/// The thread that makes a process's connections, keeps them alive, and waits on their sockets.
class EventLoop {
 public:
  explicit EventLoop(std::string_view secret);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  /// Destroy the connections first. Gives their last bytes a moment to leave.
  ~EventLoop();

  /// Connects in the background, from any thread. A failure shows as an error of the connection.
  [[nodiscard]] Connection dial(const std::string& host, std::uint16_t port);

  /// Returns the port. `accept` is called on the event loop's thread, for peers that have the
  /// secret. Throws a usage error.
  std::uint16_t listen(const std::string& host, std::uint16_t port,
                       std::function<void(Connection)> accept);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Whether the name resolves to an address of this host, and not just to loopback, as Debian has a
/// host's own name do.
[[nodiscard]] bool is_reachable_here(const std::string& host);
/// Whether the name resolves to any address of this host.
[[nodiscard]] bool is_local(const std::string& host);

}  // namespace shardwell::transport
