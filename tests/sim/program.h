#pragma once

#include <coroutine>
#include <memory>
#include <utility>

#include "client/operations/operation.h"

namespace shardwell::test {

using Awaited = std::shared_ptr<client::Operation>;

/// A worker's program, as a coroutine that yields what it waits for.
struct Program {
  // NOLINTBEGIN(*-identifier-naming, *-to-static)
  struct promise_type {
    Program get_return_object() {
      return {Frame(std::coroutine_handle<promise_type>::from_promise(*this).address())};
    }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(Awaited operation) {
      awaited = std::move(operation);
      return {};
    }
    void return_void() {}
    void unhandled_exception() { throw; }

    Awaited awaited;
  };
  // NOLINTEND(*-identifier-naming, *-to-static)

  struct Destroy {
    void operator()(void* address) const {
      std::coroutine_handle<>::from_address(address).destroy();
    }
  };
  using Frame = std::unique_ptr<void, Destroy>;
  Frame frame;

  /// Runs until the next wait. False while it waits, and at its end.
  [[nodiscard]] bool advance() const {
    const auto handle = std::coroutine_handle<promise_type>::from_address(frame.get());
    const Awaited& awaited = handle.promise().awaited;
    if (handle.done() || (awaited && !awaited->done())) return false;
    handle.resume();
    return true;
  }
};

}  // namespace shardwell::test
