#include "runtime/engine/rank_runtime.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "runtime/engine/heartbeat_thread.h"
#include "runtime/engine/interrupt_check.h"

namespace shardwell::runtime {
namespace {

using namespace std::chrono_literals;
using Listener = transport::Doorbell::Listener;

// A waiting caller first spins, since a rank with a core of its own answers faster than a system
// call returns. Then it yields its core, and then it sleeps.
constexpr auto kSpin = 3us;
constexpr auto kSpinOnOwnCore = 20us;
constexpr auto kYield = 5ms;
// MPI wakes no thread, so a rank that uses it polls, with a backoff while nothing happens.
constexpr auto kShortestNap = 50us;
constexpr auto kLongestNap = 5ms;
// Each waking takes the core from the backward pass. Meanwhile the kernel keeps the link busy.
constexpr auto kNapWhileStreaming = 1ms;
// Even a rank with nothing to do looks this often whether the job has failed.
constexpr auto kLongestSleep = 200ms;
// A little work costs less than waking a thread for it.
constexpr int kPollsBeforeWaking = 4;
constexpr auto kGraceAfterFailure = 5s;

Activity activity_of(const client::Operation& operation) {
  if (operation.ordering() == client::Ordering::local) return Activity::push;
  return operation.ordering() == client::Ordering::shared ? Activity::pull : Activity::wait;
}

}  // namespace

RankRuntime::ApiCall::ApiCall(RankRuntime& node, Activity activity)
    : node_(node), lock_(node.take_over()) {
  node.throw_if_failed();
  if (node.ended_) throw Error(ErrorCategory::usage, "the job has ended");
  node.engine_.timeline().switch_to(activity);
}

RankRuntime::ApiCall::~ApiCall() {
  node_.hand_over();
  node_.engine_.timeline().switch_to(Activity::compute);
}

void RankRuntime::ApiCall::wait(const client::Operation& operation) const {
  Timeline& timeline = node_.engine_.timeline();
  if (!operation.done() && timeline.activity() == Activity::compute)
    timeline.switch_to(activity_of(operation));
  node_.drive([&] { return operation.done(); }, lock_);
  node_.throw_if_failed();
}

void RankRuntime::ApiCall::wait_while(bool (client::Client::*is_busy)() const) const {
  const auto is_over = [&] { return !(node_.engine_.client().*is_busy)(); };
  if (is_over()) return;
  Timeline& timeline = node_.engine_.timeline();
  const Activity before = timeline.activity();
  timeline.switch_to(Activity::wait);
  node_.drive(is_over, lock_);
  timeline.switch_to(before);
  node_.throw_if_failed();
}

void RankRuntime::ApiCall::interrupt() const {
  node_.engine_.state_machine().interrupt();
  node_.engine_.poll();
}

bool RankRuntime::ApiCall::test(const client::Operation& operation) const {
  node_.engine_.poll();
  node_.throw_if_failed();
  return operation.done();
}

RankRuntime::RankRuntime(BootstrapState bootstrapped, ErrorPolicy policy)
    : policy_(std::move(policy)),
      bootstrapped_(std::move(bootstrapped)),
      engine_(bootstrapped_.job_config, connect(bootstrapped_, policy_.report),
              keep_signals_if_wanted(), policy_.report) {
  transport_ = engine_.endpoint().name();
  if (context().settings.shards_on_gpu) {
    if (context().roster.size() > 1) transport_ = to_string(Transport::nccl);
  } else if (context().gpu != nullptr) {
    transport_.insert(0, "staged ");
  }
  if (!engine_.has_heartbeat()) return;
  if (bootstrapped_.world->size() > 1)
    heartbeat_ = start_heartbeat(engine_, *bootstrapped_.watchdog);
  background_ = std::thread([this] { run_background(); });
}

// A ps learns only at the rendezvous whether the job saves. If it does not, a caught signal is
// raised again.
const SignalCatcher* RankRuntime::keep_signals_if_wanted() {
  const wire::JobSettings& settings = bootstrapped_.job_config.settings;
  std::unique_ptr<SignalCatcher>& signals = bootstrapped_.signals;
  if (signals && !settings.is_elastic &&
      !(settings.checkpoints && settings.checkpoints->on_signals)) {
    const int signal = signals->caught();
    signals.reset();
    if (signal != 0) static_cast<void>(std::raise(signal));
  }
  return signals.get();
}

void RankRuntime::begin() {
  if (role() == Role::ps || !(context().settings.uses_disk() || context().settings.is_elastic))
    return;
  const ApiCall call(*this);
  const auto join =
      call->ask<wire::ResumePoint>(wire::GetResumePoint{context().settings.is_elastic});
  call.wait(*join);
  resumed_ = join->reply().resumed();
}

void RankRuntime::finish() {
  stop_background();
  if (!ended_) {
    if (context().settings.is_elastic && engine_.client().should_stop()) {
      engine_.state_machine().fail(
          {ErrorCategory::interrupted, "the worker was interrupted; the job goes on without it"});
    } else if (role() != Role::ps) {
      engine_.client().leave();
    }
    end();
  }
  throw_if_failed();
  if (const auto interruption = engine_.state_machine().interruption()) throw Error(*interruption);
}

Error RankRuntime::abort(const Error& error,
                         std::optional<std::span<const std::byte>> remembered) noexcept {
  stop_background();
  try {
    if (!ended_) {
      engine_.state_machine().abort_program(error, remembered);
      end();
    }
  } catch (const Error& /*on_closing*/) {
    return error;  // It says more than what went wrong after it.
  }
  return engine_.final_error().value_or(error);
}

void RankRuntime::end() {
  std::unique_lock<std::mutex> no_lock;
  drive([this] { return engine_.is_stopped(); }, no_lock);
  ended_ = true;
  heartbeat_ = {};
  const bool has_failed = engine_.final_error().has_value();
  // MPI cannot cancel what is under way, and may yet read and write our buffers.
  if (has_failed && engine_.endpoint().calls_mpi()) immortal_ = shared_from_this();

  const auto watchdog = std::move(bootstrapped_.watchdog);
  // Keep catching signals until the lease is released.
  auto signals = std::move(bootstrapped_.signals);
  is_signalled_ = signals && signals->caught() != 0;
  // Keep catching them for good if the exit status matters: srun would report the signal instead.
  if (policy_.owns_process && bootstrapped_.world->size() > 1 &&
      (has_failed || engine_.state_machine().interruption()))
    static_cast<void>(signals.release());
  watchdog->rest();
  if (policy_.owns_process) {
    const bool has_evaluators = !bootstrapped_.job_config.evaluators.empty();
    watchdog->watch(context().settings.timeout() + kGraceAfterFailure, [=, who = describe()] {
      return who + " to part from the other ranks" + (has_evaluators ? ", the evaluators" : "") +
             " and its files";
    });
  }
  engine_.close_disk();
  const bool parts_together = !has_failed && !context().settings.is_elastic;
  engine_.timeline().finish(parts_together ? bootstrapped_.world.get() : nullptr);
  if (has_failed) return;
  while (bootstrapped_.world->is_any_busy(false, {}))
    watchdog->feed();  // Evaluators may take long.
  bootstrapped_.world->close();
  engine_.disconnect_gpus();  // Only now is no other rank still in a round.
}

void RankRuntime::throw_if_failed() const {
  if (const auto& final_error = engine_.final_error()) throw Error(*final_error);
}

Clock::duration RankRuntime::sleep_time(bool must_poll, Clock::duration polling) const {
  if (engine_.awaits_gpu()) return kShortestNap;
  return must_poll ? std::clamp<Clock::duration>(polling, kShortestNap, kLongestNap)
                   : kLongestSleep;
}

bool RankRuntime::is_interrupted_by_program(std::unique_lock<std::mutex>& lock) {
  const bool was_locked = lock.owns_lock();
  if (was_locked) lock.unlock();
  const bool is_interrupted = InterruptCheck::run();
  if (was_locked) lock = take_over();
  if (ended_) throw Error(ErrorCategory::usage, "the job has ended");
  engine_.endpoint().doorbell().stop_listening(Listener::background);
  return is_interrupted;
}

// An operation cannot be taken back, and borrows the caller's buffers. So a wait that the program
// interrupts goes on until the job has ended, and only a second interruption skips the rescue.
void RankRuntime::drive(const std::function<bool()>& done, std::unique_lock<std::mutex>& lock) {
  constexpr unsigned kPollsBetweenChecks = 256;
  transport::Doorbell& bell = engine_.endpoint().doorbell();
  bell.stop_listening(Listener::background);
  // A ps that shares its core sleeps at once: the kernel runs a woken thread immediately, but one
  // that yields waits for the end of a worker's time slice. On sockets it is not known who else
  // needs the core.
  const bool yields = !engine_.endpoint().uses_sockets() &&
                      (role() != Role::ps || !engine_.endpoint().is_crowded());
  const auto spin = yields && !engine_.endpoint().is_crowded() ? kSpinOnOwnCore : kSpin;
  engine_.restart_idle_time();
  InterruptCheck check;
  bool is_aborting = false;
  bool has_slept = false;
  for (unsigned polls = 1; !(is_aborting ? engine_.is_stopped() : done()) && !engine_.final_error();
       ++polls) {
    if ((std::exchange(has_slept, false) || polls % kPollsBetweenChecks == 0) && check.is_due() &&
        is_interrupted_by_program(lock)) {
      const Error error(ErrorCategory::interrupted, describe() + " was interrupted");
      std::exchange(is_aborting, true) ? engine_.state_machine().fail(error)
                                       : engine_.state_machine().abort_program(error);
    }
    if (engine_.poll()) continue;
    const Clock::duration idle = engine_.idle_time();
    if (idle < spin) continue;
    if (yields && idle < kYield) {
      std::this_thread::yield();
      continue;
    }
    const bool polls_mpi = engine_.endpoint().calls_mpi() || bootstrapped_.world->advance_program();
    const std::uint32_t token = bell.listen(Listener::caller);
    if (!engine_.poll()) bell.sleep(Listener::caller, token, sleep_time(polls_mpi, idle / 8));
    bell.stop_listening(Listener::caller);
    has_slept = true;
  }
}

std::unique_lock<std::mutex> RankRuntime::take_over() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    caller_wants_engine_ = true;
    lock.lock();
    caller_wants_engine_ = false;
  }
  return lock;
}

void RankRuntime::hand_over() noexcept {
  if (!engine_.has_duties()) return;
  transport::Doorbell& bell = engine_.endpoint().doorbell();
  bell.defer_commits(engine_.holds_next_step());
  bell.listen(Listener::background);
  bool more = true;
  for (int polls = 0; more && polls < kPollsBeforeWaking; ++polls) more = engine_.poll();
  const bool must_poll =
      engine_.awaits_gpu() || (engine_.endpoint().calls_mpi() && engine_.awaits_peers());
  // A run of calls, such as one for each table, would otherwise lose the lock between any two.
  if (background_.joinable() && (more || must_poll) &&
      background_wakes_at_ > Clock::now() + kNapWhileStreaming)
    bell.wake(Listener::background);
}

void RankRuntime::run_background() {
  transport::Doorbell& bell = engine_.endpoint().doorbell();
  const auto works = [this] { return !caller_wants_engine_ && engine_.poll(); };
  std::optional<Clock::time_point> failed_at;
  for (std::unique_lock lock(mutex_); !background_stops_;) {
    if (works()) continue;
    const bool on_duty = engine_.has_duties();
    // Sockets would ring for every few packets.
    const bool polls_sockets = engine_.is_streaming() && engine_.endpoint().uses_sockets();
    if (polls_sockets) bell.stop_listening(Listener::background);
    const std::uint32_t token =
        on_duty && !polls_sockets ? bell.listen(Listener::background) : bell.token();
    if (works()) continue;

    if (const auto& final_error = engine_.final_error(); final_error && policy_.owns_process) {
      if (!failed_at) failed_at = Clock::now();
      if (Clock::now() - *failed_at >= kGraceAfterFailure) std::_Exit(final_error->exit_status());
    }
    const Clock::duration timeout =
        sleep_time(polls_sockets || (on_duty && engine_.endpoint().calls_mpi()),
                   engine_.is_streaming() ? kNapWhileStreaming : engine_.idle_time() / 2);
    background_wakes_at_ = Clock::now() + timeout;
    lock.unlock();
    bell.sleep(Listener::background, token, timeout);
    lock.lock();
  }
}

void RankRuntime::stop_background() {
  if (!background_.joinable()) return;
  {
    const auto lock = take_over();
    background_stops_ = true;
  }
  engine_.endpoint().doorbell().wake(Listener::background);
  background_.join();
}

}  // namespace shardwell::runtime
