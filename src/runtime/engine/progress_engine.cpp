#include "runtime/engine/progress_engine.h"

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

std::uint64_t default_memory_limit(const wire::JobContext& job) {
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

ProgressEngine::ProgressEngine(const JobConfig& job_config, Connections connections,
                               const SignalCatcher* signals, ErrorReporter report)
    : endpoint_(std::move(connections.routes)),
      // Only in sync mode do the workers leave their cores idle during an update.
      threads_(job_config.settings.mode == Mode::sync ? endpoint_.cores() : std::span<const int>()),
      context_{endpoint_, job_config.roster, job_config.settings,           endpoint_.rank(),
               threads_,  connections.gpu,   connections.memory_of_all_jobs},
      deliver_([this](wire::Rank from, wire::Message&& m) { deliver(from, std::move(m)); }),
      signals_(signals),
      disk_(ringing(std::move(connections.disk), endpoint_.doorbell())),
      state_machine_(context_, default_memory_limit(context_), disk_.get(), std::move(report)),
      last_tick_(coarse_now()) {
  for (const wire::Rank rank : connections.mute) {
    state_machine_.failure_detector().excuse(rank);
    all_have_heartbeats_ = false;
    if (rank == context_.self) has_heartbeat_ = false;
  }
  if (!job_config.settings.shards_on_gpu) return;
  std::vector<wire::NcclParticipant*> participants;
  if (state_machine_.client() != nullptr) participants.push_back(client().gpu_state());
  if (state_machine_.server() != nullptr)
    participants.push_back(state_machine_.server()->participant());
  rounds_.emplace(*context_.gpu, std::move(connections.nccl), context_.roster.size(),
                  std::move(participants));
}

bool ProgressEngine::poll() noexcept {
  if (final_error()) return false;
  count_edge();
  bool worked = false;
  try {
    const auto start = timeline_.traces() ? Clock::now() : Clock::time_point();
    worked = endpoint_.receive(deliver_);
    if (worked) endpoint_.flush();  // An answer, such as a step's order, must not wait for a chunk.
    if (disk_) state_machine_.attempt([&] { worked |= disk_->poll(); });
    worked |= state_machine_.advance();
    if (timeline_.traces() && state_machine_.take_served()) timeline_.note_serving(start);
    if (const Clock::time_point now = coarse_now(); now - last_tick_ >= kShortestTick) tick(now);
    worked |= endpoint_.flush();
    if (rounds_)
      state_machine_.attempt(
          [&] { worked |= rounds_->advance(has_heartbeat_ || endpoint_.backlog() == 0); });
    if (!std::exchange(heard_heartbeat_, false) && worked) restart_idle_time();
  } catch (...) {
    state_machine_.fail_with_current_exception();
    tick(coarse_now());
    state_machine_.advance();
  }
  if (final_error()) disconnect_gpus();
  awaits_gpu_ = context_.gpu != nullptr && context_.gpu->take_awaited();
  count_edge();
  return worked || final_error();
}

Clock::duration ProgressEngine::idle_time() {
  const Clock::time_point now = Clock::now();
  if (!idle_since_) idle_since_ = now;
  return now - *idle_since_;
}

void ProgressEngine::tick(Clock::time_point now) {
  if (signals_ != nullptr && signals_->caught() != 0) state_machine_.interrupt();
  const Clock::duration elapsed = now - std::exchange(last_tick_, now);
  state_machine_.tick(elapsed);
  if (rounds_ && all_have_heartbeats_) watch_round(elapsed);
}

// NCCL has no timeout of its own. A rank that is lost is named after half this time.
void ProgressEngine::watch_round(Clock::duration elapsed) {
  // A step's round may be queued long before the slowest GPU has its gradients.
  if (state_machine_.server() != nullptr && state_machine_.server()->awaits_verdict()) return;
  const wire::Duration time_limit = 2 * context_.settings.timeout();
  if (rounds_->tick(std::min<Clock::duration>(elapsed, protocol::kLongestTick)) < time_limit)
    return;
  state_machine_.fail(
      {ErrorCategory::timeout,
       fmt::format("NCCL has not finished a transfer of {} in {:g} s. NCCL_DEBUG=INFO may "
                   "show why",
                   context_.roster.describe(context_.self), wire::in_seconds(time_limit))});
}

void ProgressEngine::deliver(wire::Rank from, wire::Message&& message) noexcept {
  heard_heartbeat_ = std::holds_alternative<wire::Heartbeat>(message);
  auto* const round = std::get_if<wire::NcclRound>(&message);
  if (round == nullptr) return state_machine_.receive(from, std::move(message));
  state_machine_.attempt([&] {
    if (!rounds_) wire::malformed();
    if (state_machine_.client() != nullptr) client().gpu_state()->expect(*round);
    rounds_->receive(std::move(*round));
  });
}

}  // namespace shardwell::runtime
