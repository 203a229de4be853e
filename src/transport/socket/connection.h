#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "transport/shared_memory/doorbell.h"
#include "wire/frame.h"

namespace shardwell::transport {

/// The inbox and outbox that a connection's user shares with the event loop's thread.
struct ConnectionQueues {
  /// Reading from a peer pauses while this much is unprocessed.
  static constexpr std::size_t kFullInbox = std::size_t{8} << 20U;

  /// The timeout until a call sets another. Heartbeats are always frequent enough for it.
  static constexpr wire::Duration kFirstTimeout = std::chrono::seconds(10);

  /// Call it with the mutex held.
  void tell_user() {
    news.notify_one();
    if (bell != nullptr) bell->ring();
  }

  std::function<void()> nudge;  ///< Wakes the event loop. It never changes.
  std::mutex mutex;
  std::condition_variable news;
  Doorbell* bell = nullptr;
  wire::Duration timeout = kFirstTimeout;
  wire::Bytes outbox;
  std::size_t leaving = 0;
  bool is_stalled = false;  ///< Whether the peer has stopped taking what is leaving.
  wire::Bytes inbox;
  std::size_t whole = 0;  ///< The bytes of complete frames in the inbox.
  std::optional<Error> fault;
  bool is_abandoned = false;
};

/// One end of an authenticated, encrypted stream of frames. It sends heartbeats, and breaks when
/// the peer is silent for the timeout. The destructor sends what is queued, and then closes.
class Connection {
 public:
  explicit Connection(std::shared_ptr<ConnectionQueues> box) : box_(std::move(box)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  Connection(Connection&&) noexcept = default;
  Connection& operator=(Connection&& other) noexcept {
    box_.swap(other.box_);
    return *this;
  }
  ~Connection();

  /// False once it has been moved from.
  [[nodiscard]] bool is_open() const { return box_ != nullptr; }

  /// Both ends must choose the same.
  void set_timeout(wire::Duration timeout);
  /// Rings `bell`, which must outlive this, whenever something arrives.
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

  void queue(const wire::Message& message);
  void flush() { box_->nudge(); }
  /// Replaces `frames` with those received. Returns false if there are none; throws like
  /// `poll_call`.
  bool take(wire::Bytes& frames);
  /// The unsent bytes. It is 0 while the peer is stalled, so that this blocks no other peer.
  [[nodiscard]] std::size_t backlog() const;

 private:
  [[nodiscard]] wire::ServerCall await_call();

  std::shared_ptr<ConnectionQueues> box_;
};

}  // namespace shardwell::transport
