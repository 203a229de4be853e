#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "transport/shared_memory/doorbell.h"
#include "transport/socket/frame_inbox.h"
#include "transport/socket/socket_watch.h"
#include "transport/socket/tls_engine.h"
#include "wire/frame.h"

namespace shardwell::transport {

/// The state of a `Connection`, which its user shares with the event loop's thread.
///
/// The user encrypts, sends, receives and decrypts by itself. So bulk bytes stay in one core's
/// cache, and no thread is woken while they flow. The event loop does what needs waiting: the
/// handshake, heartbeats, the rest of a send that found no room, and the orderly close.
class SocketSession {
 public:
  SocketSession(std::shared_ptr<const SocketWatch> watch, SSL_CTX* tls, TlsEngine::Side side)
      : watch_(std::move(watch)), tls_(tls, side) {}

  // ---- For the event loop ----

  /// Starts the handshake on a connected socket.
  void open(store::FileDescriptor socket);
  /// Handles an event of the watch. If that ends the handshake, it returns whether the peer has the
  /// secret.
  std::optional<bool> resume(bool is_readable);
  /// Counts time in which this process ran.
  void tick(wire::Duration elapsed);
  void close(const Error& why);

  [[nodiscard]] bool is_closed() const;
  [[nodiscard]] bool has_sent_all() const;

  // ---- For the user. `Connection` describes them. ----

  void set_timeout(wire::Duration timeout);
  void report_to(Doorbell& bell);
  void send_call(const wire::ServerCall& call);
  [[nodiscard]] std::optional<wire::ServerCall> take_call(bool waits);
  void queue(const wire::Message& message, std::span<const std::byte> tail);
  void flush();
  [[nodiscard]] std::span<const std::byte> take_frames();
  [[nodiscard]] std::size_t backlog() const;
  void abandon();

 private:
  /// The timeout until the user sets another. Heartbeats are always frequent enough for it.
  static constexpr wire::Duration kFirstTimeout = std::chrono::seconds(10);

  enum class State : std::uint8_t { handshake, secure, draining, closed };

  // These are called with the mutex held.
  bool read_until_frame();
  bool read();
  void shake_hands();
  void decrypt();
  void write();
  void encrypt(std::span<const std::byte> bytes);
  void send();
  void watch_for_data();
  void rearm_watch();
  void shut_down_if_done();
  [[nodiscard]] bool is_stalled() const;
  void fail(const Error& why);
  void tell_user();

  mutable std::mutex mutex_;
  std::shared_ptr<const SocketWatch> watch_;
  store::FileDescriptor socket_;
  TlsEngine tls_;
  State state_ = State::handshake;
  std::optional<Error> fault_;  // Why it is closed.
  bool is_abandoned_ = false;

  FrameInbox inbox_;
  wire::Bytes outbox_;        // Frames that are not encrypted yet.
  bool awaits_data_ = false;  // These two are what the watch is armed for.
  bool awaits_room_ = false;
  int empty_reads_ = 0;  // In a row.

  Doorbell* bell_ = nullptr;
  std::condition_variable news_;
  wire::Duration timeout_ = kFirstTimeout;
  wire::Duration silence_{};
  wire::Duration since_send_{};
};

}  // namespace shardwell::transport
