#include "runtime/engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <utility>

#include "cluster/memory.h"
#include "store/overloaded.h"

namespace shardwell::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto kWaitForVerdict = 5s;  // Then ps 0 is taken to be gone.
constexpr auto kWaitToTellAll = 1s;
constexpr auto kStall = 60s;

std::uint64_t default_memory_limit(const wire::Context& job) {
  const auto neighbours = std::ranges::count_if(job.roster.ps(), [&](wire::Rank rank) {
    return job.roster.host(rank) == job.roster.host(job.self);
  });
  return cluster::free_memory() / 4 * 3 / static_cast<std::uint64_t>(neighbours);
}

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

Engine::Engine(const Agreement& agreement, Connections connections, Reporter report)
    : endpoint_(std::move(connections.wiring)),
      // Only in sync mode do the workers leave their cores idle during an update.
      crew_(agreement.settings.mode == Mode::sync ? endpoint_.cores() : std::span<const int>()),
      context_{endpoint_, agreement.roster, agreement.settings, endpoint_.rank(),
               crew_,     connections.gpu},
      report_(std::move(report)),
      deliver_([this](wire::Rank from, wire::Message&& m) { deliver(from, std::move(m)); }) {
  const Role role = agreement.roster.role(context_.self);
  if (role != Role::ps) client_.emplace(context_);
  if (role != Role::worker) server_.emplace(context_, default_memory_limit(context_));
  if (!agreement.settings.shards_on_gpu) return;
  std::vector<wire::Party*> parties;
  if (client_) parties.push_back(client_->gpu_link());
  if (server_) parties.push_back(server_->party());
  rounds_.emplace(*context_.gpu, std::move(connections.nccl), std::move(parties));
}

bool Engine::poll() noexcept {
  if (verdict_) return false;
  bool worked = false;
  try {
    worked = endpoint_.receive(deliver_);
    if (!failure_ && !verdict_) {
      if (client_) worked |= client_->advance();
      if (server_) worked |= server_->advance();
    }
    worked |= endpoint_.flush();
    if (rounds_ && !failure_ && !verdict_) worked |= rounds_->advance(endpoint_.backlog() == 0);
  } catch (...) {
    fail_with_current_exception();
  }
  if (failure_) conclude_failure();
  if (verdict_) disconnect_gpus();
  awaits_gpu_ = context_.gpu != nullptr && context_.gpu->take_awaited();
  if (worked) last_work_ = Clock::now();
  return worked || verdict_;
}

void Engine::deliver(wire::Rank from, wire::Message&& message) noexcept {
  try {
    const bool live = !failure_ && !verdict_;
    std::visit(store::Overloaded{
                   [&](wire::Request& request) {
                     if (live) server_.value().receive(from, std::move(request));
                   },
                   [&](wire::Directive& directive) {
                     if (live) server_.value().receive(from, std::move(directive));
                   },
                   [&](wire::Reply& reply) {
                     if (live) client_.value().receive(from, reply);
                   },
                   [&](wire::Round& round) {
                     if (live) receive(std::move(round));
                   },
                   [&](wire::Stop& /*stop*/) { stopped_ = true; },
                   [&](wire::Abort& abort) { receive(abort); },
               },
               message);
  } catch (...) {
    fail_with_current_exception();
  }
}

void Engine::receive(const wire::Abort& abort) {
  const Error error(abort.category, abort.message);
  if (is_coordinator()) return fail(error);
  verdict_ = error;
  failure_.reset();
}

void Engine::receive(wire::Round round) {
  if (!rounds_) wire::malformed();
  if (client_) client_->gpu_link()->expect(round);
  rounds_->receive(std::move(round));
}

void Engine::fail(const Error& error) noexcept {
  if (failure_ || verdict_ || stopped_) return;
  failure_ = error;
  failure_deadline_ = Clock::now() + (is_coordinator() ? kWaitToTellAll : kWaitForVerdict);
  try {
    const wire::Abort abort{error.category(), error.what()};
    if (!is_coordinator()) return endpoint_.send(context_.roster.coordinator(), abort);
    report_(error);
    for (wire::Rank rank = 0; rank < context_.roster.size(); ++rank) {
      if (rank != context_.self) endpoint_.send(rank, abort);
    }
  } catch (...) {
    failure_deadline_ = Clock::now();  // Nobody can be told, so there is nothing to wait for.
  }
}

void Engine::fail_with_current_exception() noexcept {
  const std::string who = context_.roster.describe(context_.self);
  try {
    throw;
  } catch (const Error& error) {
    // The protocol's own errors name the workers at fault. The rest happened to this rank.
    const bool names_rank =
        error.category() == ErrorCategory::usage || error.category() == ErrorCategory::diverged;
    fail(names_rank ? error : Error(error.category(), who + ": " + error.what()));
  } catch (...) {
    fail(current_error(who, ErrorCategory::internal));
  }
}

void Engine::conclude_failure() noexcept {
  const bool told_all = is_coordinator() && endpoint_.backlog() == 0;
  if (!told_all && Clock::now() < failure_deadline_) return;
  if (!is_coordinator()) report_(*failure_);
  verdict_ = std::exchange(failure_, std::nullopt);
}

void Engine::mention_stall() {
  if (!server_ || stall_mentioned_ > last_work_ || idle_time() < kStall) return;
  stall_mentioned_ = Clock::now();
  if (const auto wait = server_->describe_wait()) {
    endpoint_.notice(fmt::format("nothing has happened for {} s: {}", kStall.count(), *wait));
  }
}

}  // namespace shardwell::runtime
