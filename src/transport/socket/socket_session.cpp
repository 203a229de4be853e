#include "transport/socket/socket_session.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "store/tensor/blocks.h"

namespace shardwell::transport {
namespace {

using namespace std::chrono_literals;

constexpr auto kStall = 1s;
constexpr auto kLongestDrain = 2s;
// Enough to make a system call cheap, and few enough to stay in the cache.
constexpr std::size_t kReadBytes = std::size_t{128} << 10U;
constexpr std::size_t kWriteBytes = std::size_t{60} << 10U;  // Fits one 64 KiB TSO packet.
constexpr const char* kTlsFailed = "its TLS connection has ended or is damaged";

bool may_succeed_later() { return errno == EAGAIN || errno == EINTR; }

Error system_failure() {
  return {ErrorCategory::peer_lost, std::generic_category().message(errno)};
}

}  // namespace

// ---- For the event loop ----

void SocketSession::open(store::FileDescriptor socket) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::closed) return;
  socket_ = std::move(socket);
  if (!watch_->add(socket_.get())) return fail(system_failure());
  shake_hands();
  watch_for_data();
}

std::optional<bool> SocketSession::resume(bool is_readable) {
  const std::scoped_lock lock(mutex_);
  if (!socket_.is_open()) return std::nullopt;
  const bool was_in_handshake = state_ == State::handshake;
  const bool frees_room = std::exchange(awaits_room_, false);
  send();
  if (is_readable && (was_in_handshake || is_abandoned_)) read();
  if (is_readable) awaits_data_ = state_ == State::handshake || is_abandoned_;
  shut_down_if_done();
  rearm_watch();
  if (is_readable || frees_room) tell_user();
  if (!was_in_handshake || tls_.handshake() == TlsEngine::Handshake::pending) return std::nullopt;
  return tls_.handshake() == TlsEngine::Handshake::authenticated;
}

// Time counts as silence only while the socket is known to be empty, since the user may be too
// busy to read.
void SocketSession::tick(wire::Duration elapsed) {
  const std::scoped_lock lock(mutex_);
  const bool is_silent = awaits_data_ || state_ != State::secure || is_abandoned_;
  watch_for_data();
  const wire::Duration patience = state_ == State::draining ? kLongestDrain : timeout_;
  if (is_silent && (silence_ += elapsed) >= patience) {
    return fail({ErrorCategory::peer_lost,
                 fmt::format("nothing was heard of it for {:g} s", wire::in_seconds(patience))});
  }
  since_send_ += elapsed;
  if (state_ == State::secure && !awaits_room_ &&
      since_send_ >= std::min(timeout_, kFirstTimeout) / 10) {
    outbox_.insert(outbox_.end(), FrameInbox::heartbeat().begin(), FrameInbox::heartbeat().end());
    write();
  }
}

void SocketSession::close(const Error& why) {
  const std::scoped_lock lock(mutex_);
  fail(why);
}

bool SocketSession::is_closed() const {
  const std::scoped_lock lock(mutex_);
  return state_ == State::closed;
}

bool SocketSession::has_sent_all() const {
  const std::scoped_lock lock(mutex_);
  return state_ != State::secure;
}

// ---- For the user ----

void SocketSession::set_timeout(wire::Duration timeout) {
  const std::scoped_lock lock(mutex_);
  timeout_ = timeout;
}

void SocketSession::report_to(Doorbell& bell) {
  const std::scoped_lock lock(mutex_);
  bell_ = &bell;
}

void SocketSession::send_call(const wire::ServerCall& call) {
  const std::scoped_lock lock(mutex_);
  wire::encode_call(call, outbox_);
  write();
}

std::optional<wire::ServerCall> SocketSession::take_call(bool waits) {
  std::unique_lock lock(mutex_);
  while (!read_until_frame()) {
    watch_for_data();
    if (!waits) return std::nullopt;
    news_.wait(lock);
  }
  return wire::decode_call(inbox_.take_first());
}

void SocketSession::queue(const wire::Message& message, std::span<const std::byte> tail) {
  constexpr std::size_t kMostUnread = std::size_t{256} << 20U;
  const std::scoped_lock lock(mutex_);
  if (is_stalled() && tls_.output().size() > kMostUnread)
    fail({ErrorCategory::peer_lost, "it does not read what it asks for"});
  if (state_ == State::closed) return;
  if (state_ != State::secure || tail.empty()) {
    wire::encode(message, outbox_);
    if (outbox_.size() >= kWriteBytes) write();
    return;
  }
  const std::size_t start = outbox_.size();
  wire::encode_head(message, tail, outbox_);
  const std::size_t size = outbox_.size() - start + tail.size();
  encrypt(outbox_);
  encrypt(tail);
  outbox_.assign(store::round_up(size, wire::kFrameAlignment) - size, std::byte{});
}

void SocketSession::flush() {
  const std::scoped_lock lock(mutex_);
  write();
}

// A busy user polls the socket for a while, which costs less than waking the event loop.
std::span<const std::byte> SocketSession::take_frames() {
  constexpr int kMostEmptyReads = 64;
  const std::scoped_lock lock(mutex_);
  if (!read_until_frame() &&
      (empty_reads_ >= kMostEmptyReads || (bell_ != nullptr && bell_->has_listeners())))
    watch_for_data();
  return inbox_.take_all();
}

std::size_t SocketSession::backlog() const {
  const std::scoped_lock lock(mutex_);
  return is_stalled() || state_ == State::closed ? 0 : outbox_.size() + tls_.output().size();
}

void SocketSession::abandon() {
  const std::scoped_lock lock(mutex_);
  bell_ = nullptr;
  is_abandoned_ = true;
  write();
  shut_down_if_done();
  watch_for_data();
}

// ---- Receiving ----

/// Reads until a frame is whole, or the socket is empty. Throws if none will ever come.
bool SocketSession::read_until_frame() {
  constexpr int kMostReads = 8;  // A peer that sends only heartbeats must not keep the thread.
  for (int reads = 0; reads < kMostReads && !inbox_.has_frames(); ++reads) {
    if (state_ != State::secure || awaits_data_ || !read()) break;
  }
  if (!inbox_.has_frames() && fault_) throw Error(*fault_);
  return inbox_.has_frames();
}

/// Returns false if no bytes were there.
bool SocketSession::read() {
  thread_local wire::Bytes received(kReadBytes);
  const ssize_t count = recv(socket_.get(), received.data(), received.size(), MSG_DONTWAIT);
  empty_reads_ = count > 0 ? 0 : empty_reads_ + 1;
  if (count == 0) fail({ErrorCategory::peer_lost, "its connection has closed"});
  if (count < 0 && !may_succeed_later()) fail(system_failure());
  if (count <= 0) return false;

  tls_.feed(std::span(received).first(static_cast<std::size_t>(count)));
  if (state_ == State::handshake) shake_hands();
  if (state_ == State::secure && !is_abandoned_) decrypt();
  tls_.feed({});  // The buffer is the thread's, and so is OpenSSL's queue of errors.
  return true;
}

void SocketSession::shake_hands() {
  tls_.shake_hands();
  if (tls_.handshake() == TlsEngine::Handshake::authenticated) state_ = State::secure;
  write();  // After a refusal this is the alert, which the socket takes at once.
  if (tls_.handshake() == TlsEngine::Handshake::refused)
    fail({ErrorCategory::usage, "it has another secret, or is no shardwell server"});
}

void SocketSession::decrypt() try {
  std::optional<std::size_t> count;
  while ((count = tls_.decrypt(inbox_.room(SSL3_RT_MAX_PLAIN_LENGTH))) > 0U) {
    silence_ = {};
    inbox_.add(*count);
  }
  if (!count) fail({ErrorCategory::peer_lost, kTlsFailed});
} catch (const std::exception& /*malformed*/) {
  fail({ErrorCategory::peer_lost, "it sent a malformed or oversized frame"});
}

// ---- Sending ----

void SocketSession::write() {
  if (state_ == State::secure) {
    encrypt(outbox_);
    outbox_.clear();
  }
  send();
}

void SocketSession::encrypt(std::span<const std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size() && state_ == State::secure; done += kWriteBytes) {
    if (!tls_.encrypt(bytes.subspan(done, std::min(kWriteBytes, bytes.size() - done))))
      fail({ErrorCategory::peer_lost, kTlsFailed});
    if (tls_.output().size() >= kWriteBytes) send();
  }
}

void SocketSession::send() {
  const std::span<const std::byte> bytes = tls_.output();
  if (bytes.empty() || awaits_room_ || !socket_.is_open()) return;
  const ssize_t count =
      ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count >= 0 || !may_succeed_later()) {
    // After an error the read will fail too, once it has delivered the peer's last bytes.
    tls_.drop_output(count >= 0 ? static_cast<std::size_t>(count) : bytes.size());
    since_send_ = {};
  }
  awaits_room_ = !tls_.output().empty();
  if (awaits_room_) rearm_watch();
}

bool SocketSession::is_stalled() const { return awaits_room_ && since_send_ >= kStall; }

// ---- Waiting and closing ----

void SocketSession::watch_for_data() {
  if (!socket_.is_open() || std::exchange(awaits_data_, true)) return;
  empty_reads_ = 0;
  rearm_watch();
}

void SocketSession::rearm_watch() {
  if (socket_.is_open() && (awaits_data_ || awaits_room_))
    watch_->request(socket_.get(), this, awaits_data_, awaits_room_);
}

// To close with bytes unread would reset the connection, and the peer might lose our last.
void SocketSession::shut_down_if_done() {
  if (!is_abandoned_ || state_ != State::secure || awaits_room_) return;
  shutdown(socket_.get(), SHUT_WR);
  state_ = State::draining;
}

void SocketSession::fail(const Error& why) {
  if (std::exchange(state_, State::closed) == State::closed) return;
  socket_.close();
  fault_ = why;
  tell_user();
}

void SocketSession::tell_user() {
  news_.notify_one();
  if (bell_ != nullptr) bell_->ring();
}

}  // namespace shardwell::transport
