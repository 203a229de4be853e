#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <span>
#include <string>
#include <vector>

namespace shardwell::emulator {

/// Ordered messages between the ranks of a communicator, over Unix sockets. No call blocks.
class Mesh {
 public:
  enum class Kind : std::uint32_t { hello, receipt, send, reduce_scatter, all_gather };

  struct Message {
    Kind kind = Kind::hello;
    std::vector<std::byte> bytes;
  };

  struct Peer {
    std::string hello;  ///< Empty until it has come.
    std::deque<Message> inbox;
    std::uint64_t receipts = 0;
    bool is_gone = false;
  };

  /// `name` is the same on all ranks.
  Mesh(std::string name, int rank, int ranks, const std::string& hello);
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  ~Mesh();

  [[nodiscard]] Peer& peer(int rank) { return peers_.at(static_cast<std::size_t>(rank)); }

  void send(int to, Kind kind, std::span<const std::byte> bytes);
  /// Connects, writes and reads what it can. Returns whether all that was sent has left.
  bool session();

 private:
  struct Header {
    Kind kind;
    int from;
    std::uint64_t bytes;
  };

  struct Pipe {
    int socket = -1;
    int from = -1;
    std::vector<std::byte> bytes{};
    std::size_t written = 0;
  };

  bool write(int to, Pipe& pipe);
  /// False once the pipe is closed.
  bool read(Pipe& pipe);

  std::string name_;
  int rank_;
  int listener_;
  std::vector<Peer> peers_;
  std::vector<Pipe> outgoing_;
  std::list<Pipe> incoming_;
};

}  // namespace shardwell::emulator
