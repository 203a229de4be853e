#include "transport/socket/socket_session.h"

#include <fmt/format.h>

#include <asio/connect.hpp>
#include <asio/post.hpp>
#include <asio/write.hpp>

// A handler starts the next operation and returns, so nothing here really recurses.
// NOLINTBEGIN(misc-no-recursion)

namespace shardwell::transport {
namespace {

using namespace std::chrono_literals;

constexpr auto kStall = 1s;
constexpr auto kLongestDrain = 2s;
constexpr std::size_t kWriteBytes = std::size_t{128} << 10U;
constexpr const char* kTlsFailed = "its TLS connection has ended or is damaged";

const wire::Bytes& heartbeat_frame() {
  static const wire::Bytes frame = [] {
    wire::Bytes bytes;
    wire::encode(wire::Heartbeat{}, bytes);
    return bytes;
  }();
  return frame;
}

}  // namespace

std::shared_ptr<SocketSession> SocketSession::make(Socket socket, SSL_CTX* tls,
                                                   TlsEngine::Side side) {
  auto session = std::make_shared<SocketSession>(std::move(socket), tls, side);
  session->box_->nudge = [weak = std::weak_ptr(session)] {
    if (auto alive = weak.lock()) {
      const auto executor = alive->socket_.get_executor();
      asio::post(executor, [alive = std::move(alive)] { alive->move(); });
    }
  };
  return session;
}

void SocketSession::dial(const std::string& host, std::uint16_t port) {
  const auto resolver = std::make_shared<asio::ip::tcp::resolver>(socket_.get_executor());
  const auto connected = [self = shared_from_this()](const asio::error_code& error,
                                                     const auto& /*endpoint*/) {
    if (error) return self->close(error);
    self->begin();
  };
  resolver->async_resolve(host, std::to_string(port), asio::ip::resolver_base::numeric_service,
                          [self = shared_from_this(), resolver, connected](
                              const asio::error_code& error, const auto& endpoints) {
                            if (error || self->is_closed_) return self->close(error);
                            asio::async_connect(self->socket_, endpoints, connected);
                          });
}

void SocketSession::answer(std::function<void(bool)> answered) {
  answered_ = std::move(answered);
  begin();
}

void SocketSession::begin() {
  asio::error_code ignored;
  static_cast<void>(socket_.set_option(asio::ip::tcp::no_delay(true), ignored));
  shake_hands();
}

void SocketSession::shake_hands() {
  const TlsEngine::Handshake state = tls_.shake_hands();
  write();  // After a refusal this is the alert, which the socket takes at once.
  if (state == TlsEngine::Handshake::pending) return read();
  is_secure_ = state == TlsEngine::Handshake::authenticated;
  if (answered_) std::exchange(answered_, nullptr)(is_secure_);
  if (is_secure_) return decrypt();
  close({ErrorCategory::usage, "it has another secret, or is no shardwell server"});
}

void SocketSession::move() {
  if (!is_secure_ || is_closed_) return;
  std::unique_lock lock(box_->mutex);
  if (leaving_.empty() && !box_->outbox.empty()) {
    leaving_.swap(box_->outbox);
    box_->leaving = leaving_.size();
    since_write_ = {};
  }
  const bool reads =
      !is_reading_ && (box_->whole < ConnectionQueues::kFullInbox || box_->is_abandoned);
  const bool ends = box_->is_abandoned && leaving_.empty() && encrypted_.empty() && !is_draining_;
  lock.unlock();

  write();
  if (reads) read();
  if (!ends) return;
  // To close with bytes unread would reset the connection, and the peer might lose our last.
  asio::error_code ignored;
  static_cast<void>(socket_.shutdown(Socket::shutdown_send, ignored));
  is_draining_ = true;
}

void SocketSession::read() {
  is_reading_ = true;
  socket_.async_read_some(
      asio::buffer(received_),
      [self = shared_from_this()](const asio::error_code& error, std::size_t count) {
        self->is_reading_ = false;
        if (error || self->is_closed_) return self->close(error);
        self->tls_.feed(std::span(self->received_).first(count));
        self->is_secure_ ? self->decrypt() : self->shake_hands();
      });
}

void SocketSession::decrypt() {
  std::array<std::byte, SSL3_RT_MAX_PLAIN_LENGTH> record;  // NOLINT(*-member-init): written next.
  std::optional<std::size_t> count;
  try {
    while ((count = tls_.decrypt(record)) > 0U) store(std::span(record).first(*count));
  } catch (const std::exception& /*malformed*/) {
    return close({ErrorCategory::peer_lost, "it sent a malformed or oversized frame"});
  }
  count ? move() : close({ErrorCategory::peer_lost, kTlsFailed});
}

void SocketSession::store(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(box_->mutex);
  if (box_->is_abandoned) return;
  silence_ = {};
  wire::Bytes& inbox = box_->inbox;
  inbox.insert(inbox.end(), bytes.begin(), bytes.end());
  const std::size_t before = box_->whole;
  while (const std::size_t size = wire::whole_frame_size(std::span(inbox).subspan(box_->whole))) {
    const auto frame = inbox.begin() + static_cast<std::ptrdiff_t>(box_->whole);
    if (std::ranges::equal(std::span(frame, size), heartbeat_frame())) {
      inbox.erase(frame, frame + static_cast<std::ptrdiff_t>(size));
    } else {
      box_->whole += size;
    }
  }
  if (box_->whole > before) box_->tell_user();
}

void SocketSession::write() {
  if (!encrypted_.empty()) return;
  const auto next =
      std::span(leaving_).subspan(left_, std::min(kWriteBytes, leaving_.size() - left_));
  if (!next.empty() && !tls_.encrypt(next)) return close({ErrorCategory::peer_lost, kTlsFailed});
  left_ += next.size();
  tls_.take_output(encrypted_);
  if (encrypted_.empty()) return;
  asio::async_write(
      socket_, asio::buffer(encrypted_),
      // By default a system call would take only 64 KiB.
      [this](const asio::error_code& error, std::size_t count) {
        if (count > 0) since_write_ = {};
        return error ? 0 : encrypted_.size();
      },
      [self = shared_from_this()](const asio::error_code& error, std::size_t /*count*/) {
        // After an error the read will fail too, once it has delivered the peer's last bytes.
        if (!error) self->end_write();
      });
}

void SocketSession::end_write() {
  encrypted_.clear();
  since_write_ = {};
  if (left_ < leaving_.size() || !is_secure_) return write();
  left_ = 0;
  leaving_.clear();
  {
    const std::scoped_lock lock(box_->mutex);
    box_->leaving = 0;
    box_->is_stalled = false;
    box_->tell_user();
  }
  move();
}

void SocketSession::tick(wire::Duration elapsed) {
  std::unique_lock lock(box_->mutex);
  since_write_ += elapsed;
  if (is_reading_ || !is_secure_) silence_ += elapsed;
  const wire::Duration patience = is_draining_ ? kLongestDrain : box_->timeout;
  box_->is_stalled = !leaving_.empty() && since_write_ >= kStall;
  if (leaving_.empty() && box_->outbox.empty() &&
      since_write_ >= std::min(box_->timeout, ConnectionQueues::kFirstTimeout) / 10 && is_secure_ &&
      !box_->is_abandoned)
    box_->outbox = heartbeat_frame();
  lock.unlock();

  if (silence_ < patience) return move();
  close({ErrorCategory::peer_lost,
         fmt::format("nothing was heard of it for {:g} s", wire::in_seconds(patience))});
}

void SocketSession::close(const asio::error_code& error) {
  close({ErrorCategory::peer_lost,
         error == asio::error::eof ? "its connection has closed" : error.message()});
}

void SocketSession::close(const Error& why) {
  if (std::exchange(is_closed_, true)) return;
  asio::error_code ignored;
  static_cast<void>(socket_.close(ignored));
  const std::scoped_lock lock(box_->mutex);
  box_->fault = why;
  box_->tell_user();
}

}  // namespace shardwell::transport

// NOLINTEND(misc-no-recursion)
