#include "runtime/engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "cluster/memory.h"

namespace shardwell::runtime {
namespace {

constexpr std::chrono::milliseconds kShortestTick(10);

/// The time of the kernel's last tick. `Clock::now` in each poll would be a tenth of a small step.
Clock::time_point coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Clock::time_point(std::chrono::seconds(now.tv_sec) +
                           std::chrono::nanoseconds(now.tv_nsec));
}

std::uint64_t default_memory_limit(const wire::Context& job) {
  if (job.roster.role(job.self) == Role::worker) return 0;
  const auto neighbours = std::ranges::count_if(job.roster.ps(), [&](wire::Rank rank) {
    return job.roster.host(rank) == job.roster.host(job.self);
  });
  return cluster::memory_for_one_of(neighbours);
}

std::unique_ptr<DiskThread> ringing(std::unique_ptr<DiskThread> disk, transport::Doorbell& bell) {
  if (disk) disk->report_to(bell);
  return disk;
}

}  // namespace

Engine::Engine(const Agreement& agreement, Connections connections, const SignalCatcher* signals,
               Reporter report)
    : endpoint_(std::move(connections.wiring)),
      // Only in sync mode do the workers leave their cores idle during an update.
      crew_(agreement.settings.mode == Mode::sync ? endpoint_.cores() : std::span<const int>()),
      context_{endpoint_,
               agreement.roster,
               agreement.settings,
               endpoint_.rank(),
               crew_,
               connections.gpu,
               connections.memory_of_all_jobs},
      deliver_([this](wire::Rank from, wire::Message&& m) { deliver(from, std::move(m)); }),
      signals_(signals),
      disk_(ringing(std::move(connections.disk), endpoint_.doorbell())),
      member_(context_, default_memory_limit(context_), disk_.get(), std::move(report)),
      last_tick_(coarse_now()) {
  for (const wire::Rank rank : connections.mute) {
    member_.liveness().excuse(rank);
    all_have_pulses_ = false;
    if (rank == context_.self) has_pulse_ = false;
  }
  if (!agreement.settings.shards_on_gpu) return;
  std::vector<wire::Party*> parties;
  if (member_.client() != nullptr) parties.push_back(client().gpu_link());
  if (member_.server() != nullptr) parties.push_back(member_.server()->party());
  rounds_.emplace(*context_.gpu, std::move(connections.nccl), std::move(parties));
}

bool Engine::poll() noexcept {
  if (verdict()) return false;
  count_edge();
  bool worked = false;
  try {
    const auto start = timeline_.traces() ? Clock::now() : Clock::time_point();
    worked = endpoint_.receive(deliver_);
    if (disk_) member_.attempt([&] { worked |= disk_->poll(); });
    worked |= member_.advance();
    if (timeline_.traces() && member_.take_served()) timeline_.note_serving(start);
    if (const Clock::time_point now = coarse_now(); now - last_tick_ >= kShortestTick) tick(now);
    worked |= endpoint_.flush();
    if (rounds_)
      member_.attempt([&] { worked |= rounds_->advance(has_pulse_ || endpoint_.backlog() == 0); });
    if (!std::exchange(heard_beat_, false) && worked) restart_idle_time();
  } catch (...) {
    member_.fail_with_current_exception();
    tick(coarse_now());
    member_.advance();
  }
  if (verdict()) disconnect_gpus();
  awaits_gpu_ = context_.gpu != nullptr && context_.gpu->take_awaited();
  count_edge();
  return worked || verdict();
}

Clock::duration Engine::idle_time() {
  const Clock::time_point now = Clock::now();
  if (!idle_since_) idle_since_ = now;
  return now - *idle_since_;
}

void Engine::tick(Clock::time_point now) {
  if (signals_ != nullptr && signals_->caught() != 0) member_.interrupt();
  const Clock::duration elapsed = now - std::exchange(last_tick_, now);
  member_.tick(elapsed);
  if (rounds_ && all_have_pulses_) watch_round(elapsed);
}

// NCCL has no timeout of its own. A rank that is lost is named after half this time.
void Engine::watch_round(Clock::duration elapsed) {
  const wire::Duration patience = 2 * context_.settings.timeout();
  if (rounds_->tick(std::min<Clock::duration>(elapsed, protocol::kLongestTick)) < patience) return;
  member_.fail({ErrorCategory::timeout,
                fmt::format("NCCL has not finished a transfer of {} in {:g} s. NCCL_DEBUG=INFO may "
                            "show why",
                            context_.roster.describe(context_.self), wire::in_seconds(patience))});
}

void Engine::deliver(wire::Rank from, wire::Message&& message) noexcept {
  heard_beat_ = std::holds_alternative<wire::Beat>(message);
  auto* const round = std::get_if<wire::Round>(&message);
  if (round == nullptr) return member_.receive(from, std::move(message));
  member_.attempt([&] {
    if (!rounds_) wire::malformed();
    if (member_.client() != nullptr) client().gpu_link()->expect(*round);
    rounds_->receive(std::move(*round));
  });
}

}  // namespace shardwell::runtime
