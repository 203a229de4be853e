#include "server/coordinator/step_sequencer.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace shardwell::server {

StepSequencer::StepSequencer(const wire::JobContext& context, Release release)
    : context_(context),
      release_(std::move(release)),
      staleness_(context.settings.staleness),
      workers_(context.roster.workers().size()) {
  if (context.settings.mode == Mode::sync) staleness_ = 0;
  for (wire::WorkerIndex worker = 0; worker < workers_.size(); ++worker) activate(worker);
}

void StepSequencer::activate(wire::WorkerIndex worker) {
  if (!workers_[worker].clock) set_clock(worker, slowest());
}

void StepSequencer::deactivate(wire::WorkerIndex worker) { set_clock(worker, std::nullopt); }

void StepSequencer::withdraw(wire::WorkerIndex worker) {
  deactivate(worker);
  std::erase_if(held_, [worker](const auto& held) { return held.second == worker; });
}

void StepSequencer::commit(wire::WorkerIndex worker, const std::string& fault) {
  const std::uint64_t clock = workers_[worker].clock.value_or(slowest()) + 1;
  set_clock(worker, clock);
  workers_[worker].fault = fault;
  held_.emplace(clock, worker);
}

void StepSequencer::read(wire::WorkerIndex worker, const std::string& fault) {
  if (context_.settings.mode == Mode::sync) return commit(worker, fault);
  activate(worker);
  workers_[worker].fault = fault;
  release_({worker});
}

void StepSequencer::check_rejections(wire::WorkerIndex worker, const std::string& fault) const {
  const std::uint32_t rejections = workers_[worker].rejections + 1;
  if (fault.empty() || rejections < context_.settings.max_rejections) return;
  throw Error(ErrorCategory::diverged,
              fmt::format("{} steps in a row were rejected, the last because {}. Lower the "
                          "learning rate, or look for bad values in the data",
                          rejections, fault));
}

void StepSequencer::release() {
  const auto end = staleness_ ? held_.upper_bound(slowest() + *staleness_) : held_.end();
  std::vector<wire::WorkerIndex> released;
  for (auto held = held_.begin(); held != end; ++held) released.push_back(held->second);
  held_.erase(held_.begin(), end);

  if (context_.settings.mode == Mode::async) {
    for (const wire::WorkerIndex worker : released) release_({worker});
  } else if (!released.empty()) {
    std::ranges::sort(released);
    release_(std::move(released));
  }
}

std::vector<wire::WorkerIndex> StepSequencer::awaited() const {
  std::vector<wire::WorkerIndex> awaited;
  for (wire::WorkerIndex worker = 0; !held_.empty() && worker < workers_.size(); ++worker) {
    if (workers_[worker].clock == slowest()) awaited.push_back(worker);
  }
  return awaited;
}

void StepSequencer::set_clock(wire::WorkerIndex worker, std::optional<std::uint64_t> clock) {
  const auto before = std::exchange(workers_[worker].clock, clock);
  if (before && --workers_by_clock_[*before] == 0) workers_by_clock_.erase(*before);
  if (clock) ++workers_by_clock_[*clock];
}

std::uint64_t StepSequencer::slowest() const {
  return workers_by_clock_.empty() ? 0 : workers_by_clock_.begin()->first;
}

std::string StepSequencer::fault_of(const std::vector<wire::WorkerIndex>& workers) const {
  for (const wire::WorkerIndex worker : workers) {
    if (!workers_[worker].fault.empty()) return workers_[worker].fault;
  }
  return {};
}

void StepSequencer::number(wire::StepOrder& order) {
  order.step = ++steps_;
  order.awaits_verdict = !are_checked(order.workers);
  if (order.awaits_verdict) {
    unjudged_ = order;
  } else {
    order.fault = judge(order);
  }
}

std::optional<wire::StepVerdict> StepSequencer::receive_check(wire::WorkerIndex worker,
                                                              std::string fault) {
  unchecked_.erase(worker);
  workers_[worker].fault = std::move(fault);
  if (!unjudged_ || !are_checked(unjudged_->workers)) return std::nullopt;
  const wire::StepOrder order = *std::exchange(unjudged_, std::nullopt);
  return wire::StepVerdict{order.attempt, judge(order)};
}

bool StepSequencer::are_checked(const std::vector<wire::WorkerIndex>& workers) const {
  return std::ranges::none_of(unchecked_, [&](wire::WorkerIndex each) {
    return std::ranges::binary_search(workers, each);
  });
}

std::string StepSequencer::judge(const wire::StepOrder& order) {
  std::string fault = fault_of(order.workers);
  for (const wire::WorkerIndex worker : order.workers) {
    check_rejections(worker, fault);
    workers_[worker].rejections = fault.empty() ? 0 : workers_[worker].rejections + 1;
  }
  if (!fault.empty() && std::has_single_bit(++rejected_)) {  // Log at powers of two.
    context_.port.notice(
        fmt::format("step {} was rejected ({} so far): {}", order.step, rejected_, fault));
  }
  return fault;
}

}  // namespace shardwell::server
