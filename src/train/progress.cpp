#include "train/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace shardwell::train {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): nothing changes the environment while a job runs.
bool reaches_terminal() {
  const char* terminal = std::getenv("TERM");
  if (terminal != nullptr && std::string_view(terminal) == "dumb") return false;
  if (isatty(STDERR_FILENO) != 0) return true;

  // mpirun passes a rank's standard error on through a pipe, so ask where its own goes.
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return false;
  std::error_code error;
  const auto target_of = [&](pid_t process) {
    return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", process), error).string();
  };
  return target_of(getpid()).starts_with("pipe:") && target_of(getppid()).starts_with("/dev/pts/");
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

Progress::Progress(bool speaks) : speaks_(speaks), draws_(speaks && reaches_terminal()) {}

Progress::~Progress() {
  if (bar_is_shown_) write("");
}

void Progress::line(std::string_view text) {
  if (speaks_) write(fmt::format("{}\n", text));
}

void Progress::bar(std::string_view title, std::uint64_t done, std::uint64_t total, double loss) {
  constexpr std::uint64_t kWidth = 24;
  if (!draws_ || std::chrono::steady_clock::now() < next_draw_) return;
  next_draw_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  write(fmt::format("{} [{:<{}}] {}/{}  loss {:.4f}", title,
                    std::string(done * kWidth / total, '='), kWidth, done, total, loss));
  bar_is_shown_ = true;
}

void Progress::write(std::string_view text) {
  const std::string all = fmt::format("{}{}", bar_is_shown_ ? "\r\x1b[K" : "", text);
  static_cast<void>(std::fwrite(all.data(), 1, all.size(), stderr));  // Not worth a failed job.
  bar_is_shown_ = false;
}

}  // namespace shardwell::train
