#pragma once

#include <vector>

#include "store/file_descriptor.h"

namespace shardwell::transport {

/// Tells when sockets are ready, but only once for each request. Asio would wake its thread for
/// every packet, even while another thread is busy reading that socket. It is thread-safe.
class SocketWatch {
 public:
  struct Event {
    const void* owner = nullptr;
    bool is_readable = false;  ///< Or broken. Else it has room for writing.
  };

  SocketWatch();

  /// Is readable while there are events.
  [[nodiscard]] int descriptor() const { return epoll_.get(); }

  /// Must come before `request`. Returns false, and sets `errno`, if the system has no room.
  [[nodiscard]] bool add(int socket) const;
  /// Replaces the socket's last request.
  void request(int socket, void* owner, bool wants_data, bool wants_room) const;
  /// An event may be of a socket that has been closed since.
  [[nodiscard]] std::vector<Event> take_events() const;

 private:
  store::FileDescriptor epoll_;
};

}  // namespace shardwell::transport
