#include "transport/socket/socket_session.h"

#include <fmt/format.h>

#include <asio/connect.hpp>
#include <asio/post.hpp>
#include <asio/ssl/error.hpp>

#include "transport/socket/tls.h"

// A handler starts the next operation and returns, so nothing here really recurses.
// NOLINTBEGIN(misc-no-recursion)

namespace shardwell::transport {
namespace {

using namespace std::chrono_literals;

constexpr auto kStall = 1s;
constexpr auto kLongestDrain = 2s;

const wire::Bytes& heartbeat_frame() {
  static const wire::Bytes frame = [] {
    wire::Bytes bytes;
    wire::encode(wire::Heartbeat{}, bytes);
    return bytes;
  }();
  return frame;
}

}  // namespace

std::shared_ptr<SocketSession> SocketSession::make(Socket socket, asio::ssl::context& tls) {
  auto session = std::make_shared<SocketSession>(std::move(socket), tls);
  session->box_->nudge = [weak = std::weak_ptr(session)] {
    if (auto alive = weak.lock()) {
      const auto executor = alive->stream_.get_executor();
      asio::post(executor, [alive = std::move(alive)] { alive->move(); });
    }
  };
  return session;
}

void SocketSession::dial(const std::string& host, std::uint16_t port) {
  const auto resolver = std::make_shared<asio::ip::tcp::resolver>(stream_.get_executor());
  const auto connected = [self = shared_from_this()](const asio::error_code& error,
                                                     const auto& /*endpoint*/) {
    if (error) return self->close(error);
    self->shake_hands(asio::ssl::stream_base::client, [](bool /*is_secure*/) {});
  };
  resolver->async_resolve(host, std::to_string(port), asio::ip::resolver_base::numeric_service,
                          [self = shared_from_this(), resolver, connected](
                              const asio::error_code& error, const auto& endpoints) {
                            if (error || self->is_closed_) return self->close(error);
                            asio::async_connect(self->stream_.next_layer(), endpoints, connected);
                          });
}

void SocketSession::answer(std::function<void(bool)> answered) {
  shake_hands(asio::ssl::stream_base::server, std::move(answered));
}

void SocketSession::shake_hands(asio::ssl::stream_base::handshake_type side,
                                std::function<void(bool)> ended) {
  asio::error_code ignored;
  static_cast<void>(stream_.next_layer().set_option(asio::ip::tcp::no_delay(true), ignored));
  stream_.async_handshake(side, [self = shared_from_this(),
                                 ended = std::move(ended)](const asio::error_code& error) {
    if (error && error.category() != asio::error::get_ssl_category()) return self->close(error);
    self->is_secure_ = !error && TlsPresharedKey::was_used(self->stream_.native_handle());
    ended(self->is_secure_);
    self->is_secure_
        ? self->move()
        : self->close({ErrorCategory::usage, "it has another secret, or is no shardwell server"});
  });
}

void SocketSession::move() {
  if (!is_secure_ || is_closed_) return;
  std::unique_lock lock(box_->mutex);
  const bool writes = leaving_.empty() && !box_->outbox.empty();
  if (writes) {
    leaving_.swap(box_->outbox);
    box_->leaving = leaving_.size();
  }
  const bool reads =
      !is_reading_ && (box_->whole < ConnectionQueues::kFullInbox || box_->is_abandoned);
  const bool ends = box_->is_abandoned && leaving_.empty() && !is_draining_;
  lock.unlock();

  if (writes) {
    since_write_ = {};
    write();
  }
  if (reads) read();
  if (!ends) return;
  // To close with bytes unread would reset the connection, and the peer might lose our last.
  asio::error_code ignored;
  static_cast<void>(stream_.next_layer().shutdown(Socket::shutdown_send, ignored));
  is_draining_ = true;
}

void SocketSession::read() {
  is_reading_ = true;
  stream_.async_read_some(
      asio::buffer(record_),
      [self = shared_from_this()](const asio::error_code& error, std::size_t count) {
        self->is_reading_ = false;
        if (error) return self->close(error);
        try {
          self->store(std::span(self->record_).first(count));
        } catch (const std::exception& /*malformed*/) {
          return self->close({ErrorCategory::peer_lost, "it sent a malformed or oversized frame"});
        }
        self->move();
      });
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
  stream_.async_write_some(
      asio::buffer(leaving_) + left_,
      [self = shared_from_this()](const asio::error_code& error, std::size_t count) {
        if (error) return;  // The read will fail too, after it has delivered the peer's last bytes.
        self->since_write_ = {};
        if ((self->left_ += count) < self->leaving_.size()) return self->write();
        self->left_ = 0;
        self->leaving_.clear();
        {
          const std::scoped_lock lock(self->box_->mutex);
          self->box_->leaving = 0;
          self->box_->is_stalled = false;
          self->box_->tell_user();
        }
        self->move();
      });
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
  const bool has_hung_up = error == asio::error::eof || error == asio::ssl::error::stream_truncated;
  close({ErrorCategory::peer_lost, has_hung_up ? "its connection has closed" : error.message()});
}

void SocketSession::close(const Error& why) {
  if (std::exchange(is_closed_, true)) return;
  asio::error_code ignored;
  static_cast<void>(stream_.next_layer().close(ignored));
  const std::scoped_lock lock(box_->mutex);
  box_->fault = why;
  box_->tell_user();
}

}  // namespace shardwell::transport

// NOLINTEND(misc-no-recursion)
