#pragma once

#include <cstdint>
#include <memory>

#include "client/client_state.h"
#include "wire/archive.h"

namespace shardwell::client {

/// Which earlier operations one waits for, so that calls take effect in program order.
enum class Ordering : std::uint8_t {
  local,      ///< Waits for earlier local operations, and involves no other rank.
  shared,     ///< Waits for earlier exclusive operations, so reads run concurrently.
  exclusive,  ///< Waits for all earlier operations.
};

/// One API call in progress, as a small state machine.
class Operation {
 public:
  explicit Operation(Ordering ordering) : ordering_(ordering) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  [[nodiscard]] bool done() const { return done_; }
  [[nodiscard]] Ordering ordering() const { return ordering_; }

 protected:
  [[nodiscard]] wire::RequestId request_id() const { return request_id_; }
  void finish() { done_ = true; }

  /// Returns the reply as a `T`, or throws a protocol error.
  template <class T>
  static const T& expect(const wire::Reply::Body& reply) {
    const T* expected = std::get_if<T>(&reply);
    if (expected == nullptr) wire::malformed();
    return *expected;
  }

 private:
  friend class Client;

  /// Called once, when the operations that this one waits for are done.
  virtual void start(ClientState& /*state*/) {}
  /// Called until `done()`. Does a bounded amount of work, or returns false.
  virtual bool advance(ClientState& /*state*/) { return false; }
  virtual void receive(ClientState& /*state*/, wire::PsIndex /*from*/,
                       const wire::Reply::Body& /*reply*/) {
    wire::malformed();
  }

  Ordering ordering_;
  wire::RequestId request_id_ = 0;
  bool started_ = false;
  bool done_ = false;
  std::shared_ptr<const void> kept_;  // Kept alive until the operation is done.
};

/// An operation that is done from the start.
class FinishedOperation final : public Operation {
 public:
  FinishedOperation() : Operation(Ordering::local) { finish(); }
};

/// An operation that only waits for earlier ones: by default for all.
class FlushOperation final : public Operation {
 public:
  explicit FlushOperation(Ordering ordering = Ordering::exclusive) : Operation(ordering) {}

 private:
  void start(ClientState& /*state*/) override { finish(); }
};

}  // namespace shardwell::client
