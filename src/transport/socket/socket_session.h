#pragma once

#include <array>
#include <asio/ip/tcp.hpp>
#include <asio/ssl/stream.hpp>
#include <memory>
#include <string>

#include "transport/socket/connection.h"

namespace shardwell::transport {

/// Moves one connection's bytes between its TLS socket and its queues, on the event loop's thread.
class SocketSession : public std::enable_shared_from_this<SocketSession> {
 public:
  using Socket = asio::ip::tcp::socket;

  [[nodiscard]] static std::shared_ptr<SocketSession> make(Socket socket, asio::ssl::context& tls);
  SocketSession(Socket socket, asio::ssl::context& tls) : stream_(std::move(socket), tls) {}

  [[nodiscard]] const std::shared_ptr<ConnectionQueues>& box() const { return box_; }
  [[nodiscard]] bool is_secure() const { return is_secure_; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] bool has_sent_all() const { return is_closed_ || !is_secure_ || is_draining_; }

  void dial(const std::string& host, std::uint16_t port);
  /// Does the server's handshake, and calls `answered` with whether the peer had the secret. If the
  /// peer hangs up, it is not called.
  void answer(std::function<void(bool)> answered);

  /// Counts time in which this process ran.
  void tick(wire::Duration elapsed);
  void close(const Error& why);

 private:
  void shake_hands(asio::ssl::stream_base::handshake_type side, std::function<void(bool)> ended);
  void close(const asio::error_code& error);
  void move();
  void read();
  void store(std::span<const std::byte> bytes);
  void write();

  std::shared_ptr<ConnectionQueues> box_ = std::make_shared<ConnectionQueues>();
  asio::ssl::stream<Socket> stream_;
  std::array<std::byte, 16384> record_{};  // The size of a TLS record.
  wire::Bytes leaving_;
  std::size_t left_ = 0;
  bool is_secure_ = false;
  bool is_reading_ = false;
  bool is_draining_ = false;
  bool is_closed_ = false;
  wire::Duration silence_{};
  wire::Duration since_write_{};
};

}  // namespace shardwell::transport
