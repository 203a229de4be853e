#pragma once

#include <openssl/ssl.h>

#include <array>
#include <string_view>

namespace shardwell::transport {

/// TLS 1.3 in which each side proves that it has the shared secret, and fresh keys are agreed for
/// each connection. There are no certificates.
class TlsPresharedKey {
 public:
  explicit TlsPresharedKey(std::string_view secret);

  /// The key must outlive the context.
  void secure(SSL_CTX* context);
  /// Whether a finished handshake has used the key.
  [[nodiscard]] static bool was_used(const SSL* connection) {
    return SSL_session_reused(connection) == 1;
  }

 private:
  static unsigned copy_key(SSL* connection, unsigned char* to, unsigned room);

  std::array<unsigned char, 32> key_{};
};

}  // namespace shardwell::transport
