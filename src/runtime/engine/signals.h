#pragma once

#include <cstdint>

namespace shardwell::runtime {

/// Catches SIGUSR1, SIGTERM and the first SIGINT for as long as it lives, unless the program
/// handles or ignores them.
class SignalCatcher {
 public:
  SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
  ~SignalCatcher();

  /// The last signal that has come since this was made, or 0.
  [[nodiscard]] int caught() const;

 private:
  std::uint32_t before_;
};

}  // namespace shardwell::runtime
