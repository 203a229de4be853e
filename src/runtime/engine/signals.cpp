#include "runtime/engine/signals.h"

#include <atomic>
#include <csignal>
#include <mutex>

namespace shardwell::runtime {
namespace {

// Signals belong to the process, so its jobs share these.
// NOLINTBEGIN(*-avoid-non-const-global-variables)
std::atomic<std::uint32_t> signals_caught = 0;
std::atomic<int> last_signal = 0;
std::mutex catchers_mutex;
int catchers = 0;
// NOLINTEND(*-avoid-non-const-global-variables)

void note_signal(int signal) {
  last_signal = signal;
  ++signals_caught;
}

void replace_handlers(void (*from)(int), void (*to)(int)) {
  for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) continue;
    action.sa_handler = to;
    action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0U));
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace

SignalCatcher::SignalCatcher() : before_(signals_caught) {
  const std::scoped_lock lock(catchers_mutex);
  if (catchers++ == 0) replace_handlers(SIG_DFL, note_signal);
}

SignalCatcher::~SignalCatcher() {
  const std::scoped_lock lock(catchers_mutex);
  if (--catchers == 0) replace_handlers(note_signal, SIG_DFL);
}

int SignalCatcher::caught() const { return signals_caught != before_ ? last_signal.load() : 0; }

}  // namespace shardwell::runtime
