#include "runtime/part.h"

#include <utility>

#include "runtime/access.h"
#include "runtime/collective.h"
#include "runtime/standing/host.h"

namespace shardwell::runtime {

Way::Way(const Options& given, std::optional<Communicator> ranks)
    : options(given), communicator(ranks) {
  // Under a launcher a bad variable must reach all ranks, which `bootstrap` sees to.
  const auto environment = cluster::process_environment();
  require(!communicator || !given.connect,
          "a job is either among the ranks of a communicator or on standing servers, not both");
  if (communicator || !cluster::names_servers(given, environment)) return;
  options = cluster::with_environment(given, environment);
  if (const auto membership = cluster::membership_of(options, environment)) visit = {*membership};
}

Part::Seat::Seat(const std::shared_ptr<Node>& node) : worker(Access::make<Worker>(node)) {}

Part::Part(Way& way, const Node::Conduct& conduct) : report_(conduct.report) {
  if (way.visit && way.visit->membership.role == Role::ps) {
    site_ = site_of(way.visit->membership, way.options);
    return;
  }
  // A signal during the ranks' rendezvous must not be lost. One that comes while a worker still
  // waits for its servers should end the process.
  const auto catcher = [&] {
    return way.options.checkpoints.on_signals ? std::make_unique<SignalCatcher>() : nullptr;
  };
  auto signals = way.visit ? nullptr : catcher();
  Assembly assembly = way.visit ? enlist(way.options, *way.visit)
                                : assemble(way.options, way.communicator, conduct.report);
  assembly.signals = way.visit ? catcher() : std::move(signals);

  if (assembly.evaluator) {
    role_ = Role::evaluator;
    try {
      evaluator_.emplace(std::move(assembly));
    } catch (const Error& error) {
      throw abort(error);
    }
    return;
  }
  node_ = std::make_shared<Node>(std::move(assembly), conduct);
  role_ = way.visit ? way.visit->membership.role : node_->role();
  if (role_ == Role::evaluator) evaluator_.emplace(node_);
}

std::string Part::describe() const {
  return node_ ? node_->describe() : evaluator_ ? evaluator_->describe() : "this process";
}

void Part::begin() {
  if (node_) node_->begin();
}

Worker& Part::worker() {
  require(role_ == Role::worker || role_ == Role::colocated,
          describe() + " is not a worker. Ask is_worker() first");
  if (!seat_) seat_.emplace(node_);
  return seat_->worker;
}

Worker* Part::next_checkpoint() {
  require(evaluator_.has_value(), describe() + " is not an evaluator. Ask role() first");
  seat_.reset();
  const std::shared_ptr<Node> copy = evaluator_->next();
  return copy ? &seat_.emplace(copy).worker : nullptr;
}

void Part::finish() {
  if (evaluator_) return evaluator_->finish();
  if (node_) node_->finish();
  if (auto site = std::exchange(site_, std::nullopt)) serve(std::move(*site));
}

Error Part::abort(const Error& error,
                  std::optional<std::span<const std::byte>> remembered) noexcept {
  site_.reset();
  if (node_) return node_->abort(error, remembered);
  evaluator_.reset();
  report_(error);
  return error;
}

}  // namespace shardwell::runtime
