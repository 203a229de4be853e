#include "tests/emulator/mesh.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "tests/emulator/machine.h"

namespace shardwell::emulator {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// Calls `bind` or `connect` with an abstract address, which leaves no file behind.
template <class Call>
bool at_address(Call call, int socket, const std::string& name, int rank) {
  sockaddr_un address{AF_UNIX, {}};
  (name + "-" + std::to_string(rank)).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

Mesh::Mesh(std::string name, int rank, int ranks, const std::string& hello)
    : name_(std::move(name)),
      rank_(rank),
      listener_(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0)),
      peers_(static_cast<std::size_t>(ranks)),
      outgoing_(peers_.size()) {
  if (!at_address(bind, listener_, name_, rank) || listen(listener_, ranks) != 0)
    die("cannot listen");
  for (int to = 0; to < ranks; ++to) send(to, Kind::hello, std::as_bytes(std::span(hello)));
}

Mesh::~Mesh() {
  close(listener_);
  for (const Pipe& pipe : outgoing_) close(pipe.socket);
  for (const Pipe& pipe : incoming_) close(pipe.socket);
}

void Mesh::send(int to, Kind kind, std::span<const std::byte> bytes) {
  std::vector<std::byte>& out = outgoing_.at(static_cast<std::size_t>(to)).bytes;
  const std::array header{Header{kind, rank_, bytes.size()}};
  for (const auto part : {std::as_bytes(std::span<const Header>(header)), bytes})
    out.insert(out.end(), part.begin(), part.end());
}

bool Mesh::session() {
  bool has_all_left = true;
  for (int to = 0; to < std::ssize(outgoing_); ++to)
    has_all_left &= write(to, outgoing_[static_cast<std::size_t>(to)]);
  while (incoming_.size() < peers_.size()) {
    const int accepted = accept4(listener_, nullptr, nullptr, kSocketFlags);
    if (accepted < 0) break;
    incoming_.push_back({accepted});
  }
  for (Pipe& pipe : incoming_) {
    if (!read(pipe) && pipe.from >= 0) peer(pipe.from).is_gone = true;
  }
  return has_all_left;
}

bool Mesh::write(int to, Pipe& pipe) {
  if (pipe.socket < 0) {
    pipe.socket = socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0);
    if (!at_address(connect, pipe.socket, name_, to)) close(std::exchange(pipe.socket, -1));
  }
  while (pipe.written < pipe.bytes.size() && !peer(to).is_gone) {
    const ssize_t count = ::send(pipe.socket, &pipe.bytes[pipe.written],
                                 pipe.bytes.size() - pipe.written, MSG_NOSIGNAL);
    if (count <= 0) return false;
    pipe.written += static_cast<std::size_t>(count);
  }
  pipe.bytes.clear();
  pipe.written = 0;
  return true;
}

bool Mesh::read(Pipe& pipe) {
  static std::array<std::byte, 1U << 16U> buffer;
  ssize_t count = 0;
  while ((count = ::read(pipe.socket, buffer.data(), buffer.size())) > 0) {
    pipe.bytes.insert(pipe.bytes.end(), buffer.begin(), buffer.begin() + count);
  }
  const bool is_open = count < 0 && errno == EAGAIN;

  std::span<const std::byte> rest = pipe.bytes;
  for (Header header{}; rest.size() >= sizeof header;
       rest = rest.subspan(sizeof header + header.bytes)) {
    std::memcpy(&header, rest.data(), sizeof header);
    if (rest.size() < sizeof header + header.bytes) break;
    const auto body = rest.subspan(sizeof header, header.bytes);
    Peer& sender = peer(pipe.from = header.from);
    if (header.kind == Kind::hello) {
      sender.hello.assign(reinterpret_cast<const char*>(body.data()), body.size());
    } else if (header.kind == Kind::receipt) {
      ++sender.receipts;
    } else {
      sender.inbox.push_back({header.kind, {body.begin(), body.end()}});
    }
  }
  pipe.bytes.erase(pipe.bytes.begin(), pipe.bytes.end() - std::ssize(rest));
  return is_open;
}

}  // namespace shardwell::emulator
