#include "transport/startup_probe.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <functional>
#include <utility>

namespace shardwell::transport {
namespace {

int new_socket() { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); }

/// Calls `bind` or `connect`.
template <class Call>
bool at_name(Call call, int socket, const std::string& job, std::size_t place) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  fmt::format_to(&address.sun_path[1], "shardwell/{}/{:x}/{}", getuid(),
                 std::hash<std::string>()(job), place);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

StartupProbe::StartupProbe(std::string job, std::size_t place)
    : job_(std::move(job)), socket_(new_socket()) {
  at_name(bind, socket_, job_, place);  // A failure costs only the names in a message.
}

StartupProbe::~StartupProbe() { close(socket_); }

bool StartupProbe::is_present(std::size_t place) const {
  const int probe = new_socket();
  const bool is_there = at_name(connect, probe, job_, place);
  close(probe);
  return is_there;
}

}  // namespace shardwell::transport
