#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

namespace shardwell::train {

/// The trainer's output on standard error: log lines and, on a terminal, a progress bar below them.
class Console {
 public:
  /// Only one worker should print. For the others, `speaks` is false.
  explicit Console(bool speaks);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void line(std::string_view text);

  [[nodiscard]] std::function<void(std::string_view)> logger() {
    return [this](std::string_view text) { line(text); };
  }

  /// Cheap enough for every step: it draws a few times a second.
  void bar(std::string_view title, std::uint64_t done, std::uint64_t total, double loss);

 private:
  void write(std::string_view text);

  bool speaks_;
  bool draws_;
  bool bar_is_shown_ = false;
  std::chrono::steady_clock::time_point next_draw_{};
};

}  // namespace shardwell::train
