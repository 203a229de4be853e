#include "runtime/api/job_participant.h"

#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/bootstrap/collective.h"
#include "runtime/standing/standing_server.h"

namespace shardwell::runtime {

LaunchConfig::LaunchConfig(const Options& given, std::optional<Communicator> ranks)
    : options(given), communicator(ranks) {
  // Under a launcher a bad variable must reach all ranks, which `bootstrap` sees to.
  const auto environment = cluster::process_environment();
  require(!communicator || !given.connect,
          "a job is either among the ranks of a communicator or on standing servers, not both");
  if (communicator || !cluster::names_servers(given, environment)) return;
  options = cluster::with_environment(given, environment);
  if (const auto membership = cluster::cluster_spec_of(options, environment))
    session = {*membership};
}

LaunchConfig::LaunchConfig(const Options& given, Launcher ranks)
    : options(given), launcher(std::move(ranks)) {
  require(launcher->rank >= 0 && launcher->rank < launcher->size && launcher->concatenate,
          "a launcher needs a rank below its size, and a way to concatenate");
  require(!given.connect,
          "a job is either among the ranks of a launcher or on standing servers, not both");
}

JobParticipant::WorkerHolder::WorkerHolder(const std::shared_ptr<RankRuntime>& node)
    : worker(ApiAccess::make<Worker>(node)) {}

JobParticipant::JobParticipant(LaunchConfig& launch, const RankRuntime::ErrorPolicy& policy)
    : report_(policy.report) {
  if (launch.session && launch.session->membership.role == Role::ps) {
    server_ = server_config_of(launch.session->membership, launch.options);
    return;
  }
  // A signal during the ranks' rendezvous must not be lost. One that comes while a worker still
  // waits for its servers should end the process.
  const auto catcher = [&] {
    return launch.options.checkpoints.on_signals ? std::make_unique<SignalCatcher>() : nullptr;
  };
  auto signals = launch.session ? nullptr : catcher();
  BootstrapState bootstrapped = launch.session ? join(launch.options, *launch.session)
                                               : bootstrap(launch.options, launch.communicator,
                                                           policy.report, {}, launch.launcher);
  bootstrapped.signals = launch.session ? catcher() : std::move(signals);

  if (bootstrapped.evaluator) {
    role_ = Role::evaluator;
    try {
      evaluator_.emplace(std::move(bootstrapped));
    } catch (const Error& error) {
      throw abort(error);
    }
    return;
  }
  node_ = std::make_shared<RankRuntime>(std::move(bootstrapped), policy);
  role_ = launch.session ? launch.session->membership.role : node_->role();
  if (role_ == Role::evaluator) evaluator_.emplace(node_);
}

std::string JobParticipant::describe() const {
  return node_ ? node_->describe() : evaluator_ ? evaluator_->describe() : "this process";
}

void JobParticipant::begin() {
  if (node_) node_->begin();
}

Worker& JobParticipant::worker() {
  require(role_ == Role::worker || role_ == Role::colocated,
          describe() + " is not a worker. Ask is_worker() first");
  if (!seat_) seat_.emplace(node_);
  return seat_->worker;
}

Worker* JobParticipant::next_checkpoint() {
  require(evaluator_.has_value(), describe() + " is not an evaluator. Ask role() first");
  seat_.reset();
  const std::shared_ptr<RankRuntime> copy = evaluator_->next();
  return copy ? &seat_.emplace(copy).worker : nullptr;
}

void JobParticipant::finish() {
  if (evaluator_) return evaluator_->finish();
  if (node_) node_->finish();
  if (auto server = std::exchange(server_, std::nullopt)) serve(std::move(*server));
}

Error JobParticipant::abort(const Error& error,
                            std::optional<std::span<const std::byte>> remembered) noexcept {
  server_.reset();
  if (node_) return node_->abort(error, remembered);
  evaluator_.reset();
  report_(error);
  return error;
}

}  // namespace shardwell::runtime
