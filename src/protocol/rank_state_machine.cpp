#include "protocol/rank_state_machine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <new>

#include "store/overloaded.h"

namespace shardwell::protocol {
namespace {

using namespace std::chrono_literals;

constexpr auto kWaitForVerdict = 5s;  // After this, ps 0 is presumed dead.
constexpr auto kWaitToTellAll = 1s;

}  // namespace

Error current_error(const std::string& who, ErrorCategory otherwise) {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCategory::storage, fmt::format("{} ran out of memory", who)};
  } catch (const std::exception& exception) {
    return {otherwise, fmt::format("{} failed: {}", who, exception.what())};
  } catch (...) {
    return {otherwise, fmt::format("{} failed with an exception of unknown type", who)};
  }
}

RankStateMachine::RankStateMachine(const wire::JobContext& context,
                                   std::uint64_t default_memory_limit, checkpoint::AsyncDisk* disk,
                                   ErrorReporter report)
    : context_(context),
      report_(std::move(report)),
      failure_detector_(context),
      stops_awaited_(is_coordinator() ? context.roster.size() : 1) {
  const Role role = context.roster.role(context.self);
  if (role != Role::ps) client_.emplace(context);
  if (role != Role::worker) server_.emplace(context, default_memory_limit, disk);
}

void RankStateMachine::receive(wire::Rank from, wire::Message&& message) noexcept {
  failure_detector_.hear(from);
  if (std::holds_alternative<wire::Heartbeat>(message)) return;
  idle_for_ = waited_since_interrupt_ = {};
  if (context_.settings.is_elastic && context_.roster.role(from) == Role::worker) {
    return attempt([&] { receive_from_elastic_worker(from, std::move(message)); });
  }
  if (const auto* abort = std::get_if<wire::Abort>(&message)) return receive(*abort);
  attempt([&] {
    std::visit(
        store::Overloaded{
            [&](wire::Request& request) { server_.value().receive(from, std::move(request)); },
            [&](wire::ControlMessage& control) {
              server_.value().receive(from, std::move(control));
            },
            [&](wire::Reply& reply) { client_.value().receive(from, reply); },
            [&](wire::Interrupt& interrupt) { receive(from, interrupt); },
            [&](wire::EmergencySave& save_in_emergency) {
              const Error error = save_in_emergency.failure.error();
              if (!start_emergency_save(std::move(save_in_emergency))) fail(error);
            },
            [&](wire::Stop& stop) { receive(from, stop); },
            [&](auto& /*other*/) { wire::malformed(); },
        },
        message);
  });
}

void RankStateMachine::receive_from_elastic_worker(wire::Rank from, wire::Message&& message) {
  const wire::WorkerIndex worker = context_.roster.worker_at(from);
  if (server_->has_lost(worker)) return;
  if (const auto* abort = std::get_if<wire::Abort>(&message))
    return server_->lose(worker, abort->message);
  auto* const request = std::get_if<wire::Request>(&message);
  try {
    if (request == nullptr) wire::malformed();
    server_->validate(from, *request);
  } catch (const Error& error) {
    context_.port.send(from, wire::Abort::of(error));
    return server_->lose(worker, error.what());
  }
  server_->receive(from, std::move(*request));
}

void RankStateMachine::receive(wire::Rank from, const wire::Interrupt& interrupt) {
  server::Coordinator& coordinator = server_.value().coordinator();
  if (!context_.settings.is_elastic) return coordinator.interrupt();
  coordinator.close(
      {ErrorCategory::peer_lost, context_.roster.describe(from) + " " + interrupt.reason});
}

// Each rank echoes `Stop` as its last message, so that nothing is in flight at shutdown.
void RankStateMachine::receive(wire::Rank from, const wire::Stop& stop) {
  if (!stop.warning.empty()) context_.port.notice("WARNING: " + stop.warning);
  stop_ = stop;
  --stops_awaited_;
  time_left_ = context_.settings.timeout();
  failure_detector_.excuse(from);
  if (!is_coordinator()) context_.port.send(from, stop);
}

void RankStateMachine::receive(const wire::Abort& abort) {
  const Error error = abort.error();
  if (is_coordinator()) return fail(error);
  if (is_elastic_worker() && failure_) return;  // The servers only acknowledge our own error.
  if (!final_error_) final_error_ = error;
  failure_.reset();
}

bool RankStateMachine::advance() noexcept {
  bool worked = false;
  attempt([&] {
    if (client_) worked |= client_->advance();
    if (server_ && server_->advance()) worked = has_served_ = true;
  });
  return conclude_failure() || worked;
}

void RankStateMachine::tick(wire::Duration elapsed) noexcept {
  elapsed = std::min(elapsed, kLongestTick);
  time_left_ -= elapsed;
  attempt([&] {
    if (const std::vector<wire::Rank> lost = failure_detector_.tick(elapsed); !lost.empty())
      return lose(lost);
    if (client_) client_->tick(elapsed);
    if (is_elastic_worker() && has_interrupted_) end_wait_after_interrupt(elapsed);
    if (!server_ || stop_) return;
    server_->tick(elapsed);
    mention_stall(elapsed);
  });
}

// Leaving during a commit may lose the step, so a commit gets more time.
void RankStateMachine::end_wait_after_interrupt(wire::Duration elapsed) {
  waited_since_interrupt_ =
      client_->is_idle() ? wire::Duration() : waited_since_interrupt_ + elapsed;
  if (waited_since_interrupt_ >= (client_->is_committing() ? 5s : 1s))
    fail({ErrorCategory::interrupted, "the worker was interrupted; the job goes on without it"});
}

// A job that is ending already is being saved, and keeps its own outcome.
bool RankStateMachine::start_emergency_save(wire::EmergencySave request) {
  server::Coordinator& coordinator = server_.value().coordinator();
  if (coordinator.is_ending()) return true;
  const Error error = request.failure.error();
  const auto then = [this, error] {
    context_.port.notice(
        fmt::format("the job is saved at step {}. Run the same command again to go on",
                    server_->coordinator().stored_step()));
    announce_failure(error, true);
  };
  if (!coordinator.save_in_emergency(std::move(request), then)) return false;
  error_after_save_ = error;
  report_(error);
  return true;
}

void RankStateMachine::lose(const std::vector<wire::Rank>& ranks) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::string> names;
  for (const wire::Rank rank : std::span(ranks).first(std::min(ranks.size(), kMostNamed)))
    names.push_back(context_.roster.describe(rank));
  if (ranks.size() > names.size())
    names.push_back(fmt::format("{} more", ranks.size() - names.size()));
  const auto wait = server_ && is_coordinator() ? server_->describe_wait() : std::nullopt;
  const std::string lost =
      is_coordinator() ? fmt::to_string(fmt::join(names, " and ")) : context_.roster.describe_ps(0);
  const Error error(
      ErrorCategory::peer_lost,
      fmt::format("{} has heard nothing from {} for {:g} s: killed, frozen or cut off{}. {}",
                  is_coordinator() ? "ps 0" : context_.roster.describe(context_.self), lost,
                  context_.settings.timeout_seconds, wait ? ", while " + *wait : "",
                  context_.settings.checkpoints ? "Run the same command again to resume"
                                                : "Run the job again"));
  const auto only_works = [this](wire::Rank rank) {
    return context_.roster.role(rank) == Role::worker;
  };
  const bool may_save = is_coordinator() &&
                        (error_after_save_ || !server_->coordinator().is_ending()) &&
                        std::ranges::all_of(ranks, only_works);
  if (may_save && start_emergency_save({wire::Abort::of(error)})) {
    for (const wire::Rank rank : ranks) {
      failure_detector_.excuse(rank);
      context_.tell_every_ps(wire::WorkerDeparture{context_.roster.worker_at(rank), "it is lost"});
    }
    return;
  }
  fail(error);
  if (!is_coordinator()) time_left_ = {};  // ps 0 cannot answer.
}

void RankStateMachine::mention_stall(wire::Duration elapsed) {
  const wire::Duration stall = context_.settings.timeout() / 2;
  const bool was_mentioned = idle_for_ >= stall;
  if ((idle_for_ += elapsed) < stall || was_mentioned) return;
  if (const auto wait = server_->describe_wait()) {
    context_.port.notice(
        fmt::format("nothing has happened for {:g} s: {}", wire::in_seconds(stall), *wait));
  }
}

void RankStateMachine::interrupt() noexcept {
  if (stop_ || std::exchange(has_interrupted_, true)) return;
  if (is_elastic_worker()) return client_->ask_to_stop();
  attempt([this] { context_.port.send(context_.roster.coordinator(), wire::Interrupt{}); });
}

std::optional<Error> RankStateMachine::interruption() const {
  if (!stop_ || !stop_->is_early) return std::nullopt;
  return Error(ErrorCategory::interrupted, "the job was interrupted");
}

void RankStateMachine::abort_program(
    const Error& error, std::optional<std::span<const std::byte>> remembered) noexcept {
  if (!context_.settings.checkpoints || context_.settings.is_elastic || stop_) return fail(error);
  if (std::exchange(has_asked_to_save_, true)) return;
  attempt([&] {
    wire::EmergencySave request{wire::Abort::of(error)};
    if (remembered && remembered->size() <= kMaxRememberedBytes && client_) {
      request.remembered.emplace(reinterpret_cast<const char*>(remembered->data()),
                                 remembered->size());
      request.step = client_->last_step();
    }
    context_.port.send(context_.roster.coordinator(), std::move(request));
  });
}

void RankStateMachine::fail(const Error& error) noexcept {
  if (!is_live() || (stop_ && !is_coordinator())) return;
  if (!error_after_save_) return announce_failure(error, false);
  try {
    context_.port.notice(
        fmt::format("WARNING: its last steps could not be saved: {}", error.what()));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The job's own error matters more.
  }
  announce_failure(*error_after_save_, true);
}

void RankStateMachine::announce_failure(const Error& error, bool is_reported) noexcept {
  failure_ = error;
  time_left_ = is_coordinator() || is_elastic_worker() ? kWaitToTellAll : kWaitForVerdict;
  try {
    const auto abort = wire::Abort::of(error);
    if (!is_coordinator()) return context_.port.send(context_.roster.coordinator(), abort);
    if (!is_reported) report_(error);
    for (wire::Rank rank = 0; rank < context_.roster.size(); ++rank) {
      if (rank != context_.self) context_.port.send(rank, abort);
    }
  } catch (...) {
    time_left_ = {};  // Nobody can be told, so there is nothing to wait for.
  }
}

void RankStateMachine::fail_with_current_exception() noexcept {
  const std::string who = context_.roster.describe(context_.self);
  try {
    throw;
  } catch (const Error& error) {
    // Errors of these categories already name their cause. The others need this rank's name.
    using enum ErrorCategory;
    const ErrorCategory category = error.category();
    const bool is_whole = category == usage || category == input || category == diverged ||
                          category == interrupted ||
                          (category == peer_lost && context_.settings.is_elastic);
    fail(is_whole ? error : Error(category, who + ": " + error.what()));
  } catch (...) {
    fail(current_error(who, ErrorCategory::internal));
  }
}

bool RankStateMachine::conclude_failure() noexcept {
  if (!failure_) return false;
  const bool told_all = (is_coordinator() || is_elastic_worker()) && context_.port.backlog() == 0;
  if (!told_all && time_left_ > wire::Duration()) return false;
  if (!is_coordinator()) report_(*failure_);
  final_error_ = std::exchange(failure_, std::nullopt);
  return true;
}

}  // namespace shardwell::protocol
