#include "runtime/engine/interrupt_check.h"

#include <unistd.h>

#include <atomic>

#include "shardwell/job.h"

namespace shardwell {
namespace {

// NOLINTBEGIN(*-avoid-non-const-global-variables): signals belong to the process.
std::atomic<bool (*)()> program_check = nullptr;
thread_local bool is_in_program_check = false;
// NOLINTEND(*-avoid-non-const-global-variables)

}  // namespace

void set_interrupt_check(bool (*check)()) noexcept { program_check = check; }

bool runtime::InterruptCheck::is_due() {
  constexpr std::chrono::milliseconds kInterval(100);
  if (program_check.load(std::memory_order_relaxed) == nullptr || is_in_program_check) return false;
  const auto now = std::chrono::steady_clock::now();
  const bool has_waited = next_ && now >= *next_;
  if (!next_ || has_waited) next_ = now + kInterval;
  return has_waited && gettid() == getpid();
}

bool runtime::InterruptCheck::run() {
  const auto check = program_check.load();
  is_in_program_check = true;
  const bool is_interrupted = check != nullptr && check();
  is_in_program_check = false;
  return is_interrupted;
}

void runtime::InterruptCheck::throw_if_interrupted() {
  if (is_due() && run()) throw Error(ErrorCategory::interrupted, "interrupted");
}

}  // namespace shardwell
