#include "train/report/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace shardwell::train {
namespace {

/// Where a process's standard error goes, or nothing.
std::string errors_of(pid_t process) {
  std::error_code error;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", process), error).string();
}

pid_t parent_of(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  pid_t parent = 0;
  for (std::string word; parent == 0 && status >> word;) {
    if (word == "PPid:") status >> parent;
  }
  return parent;
}

// NOLINTBEGIN(concurrency-mt-unsafe): nothing changes the environment while a job runs.
int hops_to_mpirun() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) return 1;
  if (std::getenv("MPI_LOCALNRANKS") != nullptr) return 2;  // MPICH has a daemon between.
  return 0;
}

bool reaches_terminal() {
  const char* terminal = std::getenv("TERM");
  if (terminal != nullptr && std::string_view(terminal) == "dumb") return false;
  if (isatty(STDERR_FILENO) != 0) return true;

  // mpirun passes a rank's standard error on through a pipe, so ask where its own goes.
  pid_t process = getpid();
  for (int hop = hops_to_mpirun(); hop > 0 && errors_of(process).starts_with("pipe:"); --hop)
    process = parent_of(process);
  return errors_of(process).starts_with("/dev/pts/");
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

Console::Console(bool speaks) : speaks_(speaks), draws_(speaks && reaches_terminal()) {}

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
