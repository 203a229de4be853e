#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "transport/doorbell.h"
#include "wire/frame.h"

namespace shardwell::transport {

/// What the user of a connection shares with the thread that moves its bytes.
struct Postbox {
  /// Nothing more is read from a peer while so much of its frames waits here.
  static constexpr std::size_t kFullInbox = std::size_t{8} << 20U;

  /// Until a call has named another. Beats are always often enough for it.
  static constexpr wire::Duration kFirstTimeout = std::chrono::seconds(10);

  /// Call it with the mutex held.
  void tell_user() {
    news.notify_one();
    if (bell != nullptr) bell->ring();
  }

  std::function<void()> nudge;  ///< Has the moving thread look. It never changes.
  std::mutex mutex;
  std::condition_variable news;
  Doorbell* bell = nullptr;
  wire::Duration timeout = kFirstTimeout;
  wire::Bytes outbox;
  std::size_t leaving = 0;
  bool is_stalled = false;  ///< Whether the peer has stopped taking what is leaving.
  wire::Bytes inbox;
  std::size_t whole = 0;  ///< So much of the inbox is whole frames.
  std::optional<Error> fault;
  bool is_abandoned = false;
};

/// One end of an authenticated, encrypted stream of frames. It beats by itself, and breaks when the
/// peer has been silent for its timeout. Destroying it sends what is queued, and then closes.
class Connection {
 public:
  explicit Connection(std::shared_ptr<Postbox> box) : box_(std::move(box)) {}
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
  /// Rings the bell, which outlives this, at any news.
  void report_to(Doorbell& bell);

  void send_call(const wire::Call& call);
  /// Nothing if none has come yet. Throws once the connection has broken.
  [[nodiscard]] std::optional<wire::Call> poll_call();
  /// Waits for a `T`. Throws the error of an `Abort` too.
  template <class T>
  [[nodiscard]] T await() {
    wire::Call call = await_call();
    if (!std::holds_alternative<T>(call)) wire::malformed();
    return std::get<T>(std::move(call));
  }

  void queue(const wire::Message& message);
  void flush() { box_->nudge(); }
  /// Replaces `frames` with those that have come. False if none has. Throws as `poll_call` does.
  bool take(wire::Bytes& frames);
  /// What has not left yet; 0 while the peer takes nothing, so that it holds no other peer up.
  [[nodiscard]] std::size_t backlog() const;

 private:
  [[nodiscard]] wire::Call await_call();

  std::shared_ptr<Postbox> box_;
};

}  // namespace shardwell::transport
