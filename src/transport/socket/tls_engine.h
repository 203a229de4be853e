#pragma once

#include <openssl/ssl.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "wire/archive.h"

namespace shardwell::transport {

/// One end of a TLS connection, without any I/O. So one system call can carry many records.
class TlsEngine {
 public:
  enum class Side : std::uint8_t { client, server };
  enum class Handshake : std::uint8_t { pending, authenticated, refused };

  TlsEngine(SSL_CTX* context, Side side);
  TlsEngine(const TlsEngine&) = delete;
  TlsEngine& operator=(const TlsEngine&) = delete;
  ~TlsEngine() = default;

  /// Lends bytes from the peer. They are used up once the handshake stays pending, or `decrypt`
  /// gives 0.
  void feed(std::span<const std::byte> bytes);
  /// What is to be sent to the peer.
  [[nodiscard]] std::span<const std::byte> output() const {
    return std::span(output_).subspan(dropped_);
  }
  /// So much of that has been sent.
  void drop_output(std::size_t bytes);

  void shake_hands();
  [[nodiscard]] Handshake handshake() const { return handshake_; }

  // These two are for after the handshake.
  /// Returns how many bytes it has written, or nothing if the connection is broken or has ended.
  [[nodiscard]] std::optional<std::size_t> decrypt(std::span<std::byte> into);
  /// Returns false if the connection is broken.
  [[nodiscard]] bool encrypt(std::span<const std::byte> bytes);

 private:
  [[nodiscard]] static const BIO_METHOD* buffers();

  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  std::span<const std::byte> input_;
  wire::Bytes output_;
  std::size_t dropped_ = 0;  // From the front of `output_`.
  Handshake handshake_ = Handshake::pending;
};

}  // namespace shardwell::transport
