#pragma once

#include <memory>
#include <optional>
#include <span>

#include "transport/shared_memory/doorbell.h"
#include "wire/frame.h"

namespace shardwell::transport {

class SocketSession;

/// One end of an authenticated, encrypted stream of frames. It sends heartbeats, and breaks when
/// the peer is silent for the timeout. The destructor sends what is queued, and then closes.
class Connection {
 public:
  explicit Connection(std::shared_ptr<SocketSession> session) : session_(std::move(session)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  Connection(Connection&&) noexcept = default;
  Connection& operator=(Connection&& other) noexcept {
    session_.swap(other.session_);
    return *this;
  }
  ~Connection();

  /// False once it has been moved from.
  [[nodiscard]] bool is_open() const { return session_ != nullptr; }

  /// Both ends must choose the same.
  void set_timeout(wire::Duration timeout);
  /// If `poll_call` or `take_frames` finds nothing while a thread listens to `bell`, that is rung
  /// when something arrives. It is also rung when the backlog falls. It must outlive this.
  void report_to(Doorbell& bell);

  void send_call(const wire::ServerCall& call);
  /// Returns nothing if no call has arrived. Throws once the connection has broken.
  [[nodiscard]] std::optional<wire::ServerCall> poll_call();
  /// Waits for a `T`. If an `Abort` arrives instead, this throws its error.
  template <class T>
  [[nodiscard]] T await() {
    wire::ServerCall call = await_call();
    if (!std::holds_alternative<T>(call)) wire::malformed();
    return std::get<T>(std::move(call));
  }

  /// `tail`, if there is one, is the message's last field. It is encrypted from where it lies.
  void queue(const wire::Message& message, std::span<const std::byte> tail = {});
  void flush();
  /// Returns the frames that have arrived, which last until the next call that receives. Throws
  /// like `poll_call`.
  [[nodiscard]] std::span<const std::byte> take_frames();
  /// The unsent bytes. It is 0 while the peer is stalled, so that this blocks no other peer.
  [[nodiscard]] std::size_t backlog() const;

 private:
  [[nodiscard]] wire::ServerCall await_call();

  std::shared_ptr<SocketSession> session_;
};

}  // namespace shardwell::transport
