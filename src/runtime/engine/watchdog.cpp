#include "runtime/engine/watchdog.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "runtime/engine/periodic.h"
#include "transport/endpoint.h"

namespace shardwell::runtime {
namespace {

using namespace std::chrono_literals;

constexpr wire::Duration kBetweenLooks = 100ms;
constexpr wire::Duration kLatestMention = 15s;
// When one rank exits the launcher kills the rest, so the rank that prints must exit first.
constexpr wire::Duration kTimeToSpeak = 2s;

}  // namespace

Watchdog::Watchdog() : thread_(every(kBetweenLooks, [this] { look(); })) {}

void Watchdog::watch(wire::Duration time_limit, Awaited awaited) {
  const std::scoped_lock lock(mutex_);
  awaited_ = std::move(awaited);
  time_limit_ = time_limit;
  waited_ = {};
}

void Watchdog::feed() {
  const std::scoped_lock lock(mutex_);
  waited_ = {};
}

void Watchdog::look() {
  const std::scoped_lock lock(mutex_);
  if (!awaited_) return;
  const wire::Duration mention = std::min(time_limit_ / 2, kLatestMention);
  const bool was_mentioned = waited_ >= mention;
  waited_ += kBetweenLooks;
  if (waited_ < time_limit_ && (was_mentioned || waited_ < mention)) return;

  const std::optional<std::string> awaited = awaited_();
  if (waited_ < time_limit_) {
    if (awaited) transport::print_line("waiting for " + *awaited);
  } else if (awaited || waited_ >= time_limit_ + kTimeToSpeak) {
    if (awaited) {
      transport::print_line(fmt::format("gave up after waiting {:g} s for {}",
                                        wire::in_seconds(time_limit_), *awaited));
    }
    std::_Exit(1);
  }
}

}  // namespace shardwell::runtime
