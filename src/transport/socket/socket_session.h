#pragma once

#include <array>
#include <asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <string>

#include "transport/socket/connection.h"
#include "transport/socket/tls_engine.h"

namespace shardwell::transport {

/// Moves one connection's bytes between its TLS socket and its queues, on the event loop's thread.
class SocketSession : public std::enable_shared_from_this<SocketSession> {
 public:
  using Socket = asio::ip::tcp::socket;

  [[nodiscard]] static std::shared_ptr<SocketSession> make(Socket socket, SSL_CTX* tls,
                                                           TlsEngine::Side side);
  SocketSession(Socket socket, SSL_CTX* tls, TlsEngine::Side side)
      : socket_(std::move(socket)), tls_(tls, side) {}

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
  void begin();
  void shake_hands();
  void close(const asio::error_code& error);
  void move();
  void read();
  void decrypt();
  void store(std::span<const std::byte> bytes);
  void write();
  void end_write();

  std::shared_ptr<ConnectionQueues> box_ = std::make_shared<ConnectionQueues>();
  Socket socket_;
  TlsEngine tls_;
  std::function<void(bool)> answered_;
  std::array<std::byte, std::size_t{64} << 10U> received_{};
  wire::Bytes leaving_;
  std::size_t left_ = 0;   // Of those, how many are encrypted.
  wire::Bytes encrypted_;  // Is being written, unless it is empty.
  bool is_secure_ = false;
  bool is_reading_ = false;
  bool is_draining_ = false;
  bool is_closed_ = false;
  wire::Duration silence_{};
  wire::Duration since_write_{};
};

}  // namespace shardwell::transport
