#pragma once

#include <chrono>
#include <optional>

namespace shardwell::runtime {

/// Lets the program interrupt one wait, through the function that it gave to `set_interrupt_check`.
class InterruptCheck {
 public:
  /// Whether `run` should be called now. It is never due in a short wait.
  [[nodiscard]] bool is_due();

  /// Whether the program wants the wait to end. It may call the library meanwhile.
  [[nodiscard]] static bool run();

  /// Does both, for a wait that holds no lock and needs no clean-up.
  void throw_if_interrupted();

 private:
  std::optional<std::chrono::steady_clock::time_point> next_;
};

}  // namespace shardwell::runtime
