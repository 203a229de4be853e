#pragma once

#include <chrono>
#include <optional>

namespace shardwell::runtime {

/// Lets the program end one wait, through the function that it gave to `set_interrupt_check`.
class InterruptCheck {
 public:
  /// Whether `run` should be called now. A wait that is short never gets there.
  [[nodiscard]] bool is_due();

  /// Whether the program wants the wait to end. It may call the library meanwhile.
  [[nodiscard]] static bool run();

  /// Both, for a wait that holds no lock and has nothing to wind up.
  void throw_if_interrupted();

 private:
  std::optional<std::chrono::steady_clock::time_point> next_;
};

}  // namespace shardwell::runtime
