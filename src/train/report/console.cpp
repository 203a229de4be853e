#include "train/report/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace shardwell::train {
namespace {

bool is_terminal() {
  const char* kind = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): nothing changes it.
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

Console::Console(bool speaks) : speaks_(speaks), draws_(speaks && is_terminal()) {}

Console::~Console() {
  if (bar_is_shown_) write("");
}

void Console::line(std::string_view text) {
  if (speaks_) write(fmt::format("{}\n", text));
}

void Console::bar(std::string_view title, std::uint64_t done, std::uint64_t total, double loss) {
  constexpr std::uint64_t kWidth = 24;
  if (!draws_ || std::chrono::steady_clock::now() < next_draw_) return;
  next_draw_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  write(fmt::format("{} [{:<{}}] {}/{}  loss {:.4f}", title,
                    std::string(done * kWidth / total, '='), kWidth, done, total, loss));
  bar_is_shown_ = true;
}

void Console::write(std::string_view text) {
  const std::string all = fmt::format("{}{}", bar_is_shown_ ? "\r\x1b[K" : "", text);
  static_cast<void>(std::fwrite(all.data(), 1, all.size(), stderr));  // Not worth a failed job.
  bar_is_shown_ = false;
}

}  // namespace shardwell::train
