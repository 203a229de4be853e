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

  /// Lends bytes from the peer. They are used up once `shake_hands` is pending, or `decrypt` gives
  /// 0.
  void feed(std::span<const std::byte> bytes) { input_ = bytes; }
  /// Replaces `bytes` with what is to be sent to the peer.
  void take_output(wire::Bytes& bytes) {
    bytes.clear();
    bytes.swap(output_);
  }

  [[nodiscard]] Handshake shake_hands();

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
};

}  // namespace shardwell::transport
