#include "transport/socket/tls.h"

#include <openssl/evp.h>

#include <algorithm>
#include <string>

#include "shardwell/error.h"

namespace shardwell::transport {
namespace {

constexpr std::string_view kIdentity = "shardwell";

int key_slot() {
  static const int slot = SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  return slot;
}

void check_openssl(bool worked) {
  if (!worked)
    throw Error(ErrorCategory::internal, "this OpenSSL cannot do TLS 1.3 with a shared key");
}

}  // namespace

TlsPresharedKey::TlsPresharedKey(std::string_view secret) {
  const std::string salted = "shardwell key 1\n" + std::string(secret);
  check_openssl(
      EVP_Digest(salted.data(), salted.size(), key_.data(), nullptr, EVP_sha256(), nullptr) == 1);
}

void TlsPresharedKey::secure(SSL_CTX* context) {
  // Under TLS 1.3 the callbacks below need a suite with SHA-256.
  check_openssl(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
                SSL_CTX_set_num_tickets(context, 0) == 1 &&
                SSL_CTX_set_ex_data(context, key_slot(), this) == 1);
  SSL_CTX_set_psk_client_callback(
      context, [](SSL* connection, const char* /*hint*/, char* identity, unsigned identity_room,
                  unsigned char* key, unsigned room) {
        if (identity_room <= kIdentity.size()) return 0U;
        *std::ranges::copy(kIdentity, identity).out = '\0';
        return copy_key(connection, key, room);
      });
  SSL_CTX_set_psk_server_callback(
      context, [](SSL* connection, const char* identity, unsigned char* key, unsigned room) {
        return identity != nullptr && identity == kIdentity ? copy_key(connection, key, room) : 0U;
      });
}

unsigned TlsPresharedKey::copy_key(SSL* connection, unsigned char* to, unsigned room) {
  const auto& key = static_cast<const TlsPresharedKey*>(
                        SSL_CTX_get_ex_data(SSL_get_SSL_CTX(connection), key_slot()))
                        ->key_;
  if (room < key.size()) return 0;
  std::ranges::copy(key, to);
  return static_cast<unsigned>(key.size());
}

}  // namespace shardwell::transport
