#include "transport/socket/socket_watch.h"

#include <sys/epoll.h>

#include <array>
#include <cerrno>
#include <span>
#include <system_error>

namespace shardwell::transport {

SocketWatch::SocketWatch() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_.is_open()) throw std::system_error(errno, std::generic_category(), "epoll_create1");
}

bool SocketWatch::add(int socket) const {
  epoll_event event{.events = EPOLLONESHOT, .data = {}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) == 0;
}

void SocketWatch::request(int socket, void* owner, bool wants_data, bool wants_room) const {
  epoll_event event{.events = EPOLLONESHOT, .data = {.ptr = owner}};
  if (wants_data) event.events |= EPOLLIN;
  if (wants_room) event.events |= EPOLLOUT;
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket, &event);  // It allocates nothing.
}

std::vector<SocketWatch::Event> SocketWatch::take_events() const {
  std::array<epoll_event, 64> ready{};
  const int count = std::max(0, epoll_wait(epoll_.get(), ready.data(), ready.size(), 0));
  std::vector<Event> events;
  for (const epoll_event& each : std::span(ready).first(static_cast<std::size_t>(count)))
    events.push_back({each.data.ptr, each.events != EPOLLOUT});  // NOLINT(*-union-access)
  return events;
}

}  // namespace shardwell::transport
