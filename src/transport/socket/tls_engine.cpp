#include "transport/socket/tls_engine.h"

#include <openssl/err.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "transport/socket/tls.h"

namespace shardwell::transport {

// OpenSSL reads from `input_` and appends to `output_`.
const BIO_METHOD* TlsEngine::buffers() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "buffers");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, [](BIO* bio, char* into, std::size_t room, std::size_t* count) {
      std::span<const std::byte>& input = static_cast<TlsEngine*>(BIO_get_data(bio))->input_;
      BIO_clear_retry_flags(bio);
      if (input.empty()) {
        BIO_set_retry_read(bio);
        return 0;
      }
      *count = std::min(room, input.size());
      std::memcpy(into, input.data(), *count);
      input = input.subspan(*count);
      return 1;
    });
    BIO_meth_set_write_ex(
        made, [](BIO* bio, const char* from, std::size_t size, std::size_t* count) {
          wire::Bytes& output = static_cast<TlsEngine*>(BIO_get_data(bio))->output_;
          const auto bytes = std::as_bytes(std::span(from, size));
          output.insert(output.end(), bytes.begin(), bytes.end());
          *count = size;
          return 1;
        });
    BIO_meth_set_ctrl(made, [](BIO* /*bio*/, int command, auto /*number*/, void* /*pointer*/) {
      return command == BIO_CTRL_FLUSH ? 1L : 0L;
    });
    return made;
  }();
  return method;
}

TlsEngine::TlsEngine(SSL_CTX* context, Side side) : ssl_(SSL_new(context), SSL_free) {
  BIO* const bio = ssl_ ? BIO_new(buffers()) : nullptr;
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  side == Side::client ? SSL_set_connect_state(ssl_.get()) : SSL_set_accept_state(ssl_.get());
}

void TlsEngine::drop_output(std::size_t bytes) {
  dropped_ += bytes;
  if (dropped_ < 3 * output().size()) return;  // To move the rest must cost little.
  output_.erase(output_.begin(),
                output_.begin() + static_cast<std::ptrdiff_t>(std::exchange(dropped_, 0)));
}

// SSL_get_error goes by the thread's queue of errors, which all its connections share.

void TlsEngine::feed(std::span<const std::byte> bytes) {
  ERR_clear_error();
  input_ = bytes;
}

void TlsEngine::shake_hands() {
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_.get());
  if (SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ) return;
  handshake_ = result == 1 && TlsPresharedKey::was_used(ssl_.get()) ? Handshake::authenticated
                                                                    : Handshake::refused;
}

std::optional<std::size_t> TlsEngine::decrypt(std::span<std::byte> into) {
  std::size_t count = 0;
  const int result = SSL_read_ex(ssl_.get(), into.data(), into.size(), &count);
  if (result != 1 && SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_READ) return std::nullopt;
  return count;
}

bool TlsEngine::encrypt(std::span<const std::byte> bytes) {
  std::size_t count = 0;
  return SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count) == 1;
}

}  // namespace shardwell::transport
