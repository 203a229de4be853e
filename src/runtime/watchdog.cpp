#include "runtime/watchdog.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "runtime/periodic.h"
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

void Watchdog::watch(wire::Duration patience, Awaited awaited) {
  const std::scoped_lock lock(mutex_);
  awaited_ = std::move(awaited);
  patience_ = patience;
  waited_ = {};
}

void Watchdog::feed() {
  const std::scoped_lock lock(mutex_);
  waited_ = {};
}

void Watchdog::look() {
  const std::scoped_lock lock(mutex_);
  if (!awaited_) return;
  const wire::Duration mention = std::min(patience_ / 2, kLatestMention);
  const bool was_mentioned = waited_ >= mention;
  waited_ += kBetweenLooks;
  if (waited_ < patience_ && (was_mentioned || waited_ < mention)) return;

  const std::optional<std::string> awaited = awaited_();
  if (waited_ < patience_) {
    if (awaited) transport::print_line("waiting for " + *awaited);
  } else if (awaited || waited_ >= patience_ + kTimeToSpeak) {
    if (awaited) {
      transport::print_line(fmt::format("gave up after waiting {:g} s for {}",
                                        wire::in_seconds(patience_), *awaited));
    }
    std::_Exit(1);
  }
}

}  // namespace shardwell::runtime
