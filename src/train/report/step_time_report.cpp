#include "train/report/step_time_report.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace shardwell::train {
namespace {

void add_to(Timing& total, const Timing& more, double sign = 1) {
  for (const auto part : {&Timing::compute, &Timing::push, &Timing::pull, &Timing::wait})
    total.*part += sign * more.*part;
}

}  // namespace

StepTimeReport::StepTimeReport() : accounts_(1) {
  gethostname(accounts_[0].host.data(), accounts_[0].host.size() - 1);
}

void StepTimeReport::add(const Timing& from, const Timing& to, std::uint64_t samples) {
  add_to(accounts_[0].seconds, to);
  add_to(accounts_[0].seconds, from, -1);
  accounts_[0].samples += samples;
}

void StepTimeReport::gather(Worker& worker) {
  const auto all = worker.all_gather(accounts_);
  accounts_.clear();
  for (const std::vector<Account>& one : all) accounts_.push_back(one.at(0));
}

std::pair<std::size_t, double> StepTimeReport::slowest() const {
  std::vector<std::pair<double, std::size_t>> costs;
  for (std::size_t worker = 0; worker < accounts_.size(); ++worker) {
    if (const Account& own = accounts_[worker]; own.samples > 0)
      costs.emplace_back(own.seconds.compute / static_cast<double>(own.samples), worker);
  }
  if (costs.size() < 2) return {0, 1};
  std::ranges::sort(costs);
  return {costs.back().second, costs.back().first / costs[(costs.size() - 1) / 2].first};
}

std::optional<std::size_t> StepTimeReport::straggler() const {
  const auto [worker, ratio] = slowest();
  const bool matters = accounts_[worker].seconds.compute >= 0.25;  // Less is mostly noise.
  return ratio >= 1.3 && matters ? std::optional(worker) : std::nullopt;
}

std::vector<std::string> StepTimeReport::describe() const {
  Timing all;
  for (const Account& account : accounts_) add_to(all, account.seconds);
  const double percent = (all.compute + all.push + all.pull + all.wait) / 100;
  if (percent == 0) return {};
  std::vector lines{fmt::format(
      "time in steps: {:.0f}% compute, {:.0f}% push, {:.0f}% pull, {:.0f}% wait for commits",
      all.compute / percent, all.push / percent, all.pull / percent, all.wait / percent)};
  if (const auto worker = straggler()) {
    lines.push_back(fmt::format(
        "worker {} (on {}) is a straggler: it computes {:.1f} times as long as the others", *worker,
        accounts_[*worker].host.data(), slowest().second));
  }
  return lines;
}

}  // namespace shardwell::train
