#include "runtime/standing/worker_session.h"

#include <fmt/format.h>

#include <thread>

#include "cluster/secret.h"
#include "runtime/bootstrap/collective.h"
#include "runtime/bootstrap/settings.h"
#include "runtime/engine/interrupt_check.h"
#include "runtime/standing/control_connection.h"
#include "transport/socket/socket_channel.h"

namespace shardwell::runtime {
namespace {

using namespace std::chrono_literals;

/// The process group of an elastic worker: itself, and its connections to the servers.
class ElasticProcessGroup final : public transport::ProcessGroup {
 public:
  ElasticProcessGroup(std::unique_ptr<transport::EventLoop> event_loop,
                      std::vector<ControlConnection> lines, wire::Rank rank)
      : event_loop_(std::move(event_loop)), lines_(std::move(lines)), rank_(rank) {}

  [[nodiscard]] wire::Rank rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return 1; }
  [[nodiscard]] std::uint32_t host() const override { return rank_; }
  [[nodiscard]] std::string host_name() const override {
    return transport::single_process_group()->host_name();
  }
  [[nodiscard]] bool allows_background_calls() const override { return true; }
  [[nodiscard]] std::vector<wire::Bytes> all_gather(const wire::Bytes& own) override {
    return {own};
  }
  void close() override {}

  [[nodiscard]] transport::Routes connect(const wire::Roster& roster, Transport /*transport*/,
                                          std::optional<std::size_t> /*window_bytes*/) override {
    auto channel = std::make_unique<transport::SocketChannel>();
    for (wire::PsIndex ps = 0; ps < lines_.size(); ++ps)
      channel->add(ps, std::move(lines_[ps]).release(), roster.describe_ps(ps) + " is lost: ");
    transport::Routes routes{.name = "socket", .self = rank_, .others = channel.get()};
    routes.channels.push_back(std::move(channel));
    return routes;
  }

 private:
  std::unique_ptr<transport::EventLoop> event_loop_;
  std::vector<ControlConnection> lines_;
  wire::Rank rank_;
};

wire::JoinRequest application(const Options& options, const WorkerSession& session) {
  const std::string job = options.job.empty() ? "default" : options.job;
  cluster::check_job_name(job);
  require(options.evaluators == 0,
          "on standing servers an evaluator is a process that is given that role, not a count");
  require(
      !options.init_from,
      "a worker cannot name a checkpoint on standing servers. Put it in the job's folder there");
  require(!options.connect || !options.memory_limit,
          "a worker cannot set the memory limit of standing servers. Give it to shardwell serve");
  require(options.transport == Transport::automatic,
          fmt::format("the {} transport was asked for, but standing servers are reached by socket",
                      to_string(options.transport)));
  wire::JobSettings settings = settings_of(options);
  settings.checkpoints = options.checkpoints;
  settings.expected_workers = session.membership.listed_workers;
  std::vector<std::string> servers;
  servers.reserve(session.membership.servers.size());
  for (const cluster::HostPort& address : session.membership.servers)
    servers.push_back(address.text());
  return {job,
          settings,
          transport::single_process_group()->host_name(),
          session.membership.role == Role::evaluator,
          session.membership.index,
          session.last_step > 0 ? session.run : std::nullopt,
          std::move(servers)};
}

std::pair<std::vector<ControlConnection>, wire::JoinToken> apply(transport::EventLoop& event_loop,
                                                                 const WorkerSession& session,
                                                                 const wire::JoinRequest& join) {
  constexpr auto kBetweenTries = 200ms;
  std::string told;
  InterruptCheck check;
  for (wire::Duration waited{};; waited += kBetweenTries) {
    const auto start = std::chrono::steady_clock::now();
    try {
      std::vector<ControlConnection> lines =
          call_cluster(event_loop, session.membership.servers, join.settings.timeout());
      auto pass = lines.front().ask<wire::JoinToken>(join);
      for (ControlConnection& line : std::span(lines).subspan(1)) line.ask<wire::Ack>(pass);
      return {std::move(lines), std::move(pass)};
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::peer_lost) throw;
      waited += std::chrono::steady_clock::now() - start;
      if (waited >= join.settings.timeout()) {
        throw Error(
            ErrorCategory::timeout,
            fmt::format("gave up after {:g} s: {}", join.settings.timeout_seconds, error.what()));
      }
      if (waited >= 1s && told != error.what())
        transport::print_line("waiting: " + (told = error.what()));
    }
    check.throw_if_interrupted();
    std::this_thread::sleep_for(kBetweenTries);
  }
}

}  // namespace

BootstrapState join(const Options& options, WorkerSession& session) {
  const wire::JoinRequest join = application(options, session);
  const GpuInventory inventory = survey(options, 1);
  require(options.device != Device::cuda || !inventory.gpus.empty(),
          "CUDA was asked for, but this worker has no GPU: " + inventory.why_no_gpu);

  auto event_loop = std::make_unique<transport::EventLoop>(cluster::find_secret(
      options.secret_file, session.membership.servers, cluster::process_environment()));
  auto [lines, pass] = apply(*event_loop, session, join);
  if (session.run != pass.run && pass.first_step < session.last_step) {
    transport::print_line(
        fmt::format("the job has gone back to its checkpoint of step {}: at least {} updates were "
                    "lost, and their work is done again",
                    pass.first_step, session.last_step - pass.first_step));
  }
  if (session.run != pass.run) session.last_step = pass.first_step;
  session.run = pass.run;

  pass.settings.trace = join.settings.trace;
  pass.settings.is_unnamed = options.connect && options.job.empty();
  const std::vector<std::string>& listed = lines.front().hello().cluster;
  JobConfig job_config{wire::Roster::elastic(listed.empty() ? join.cluster : listed),
                       pass.settings,
                       Transport::automatic,
                       {},
                       {},
                       {},
                       pass.workers};
  const wire::Rank rank = job_config.roster.seat(pass.worker, pass.host, pass.place);
  job_config.gpus.ordinals.resize(rank + 1);
  if (!inventory.gpus.empty())
    job_config.gpus.ordinals[rank] =
        inventory.ordinals[pass.place.value_or(0) % inventory.ordinals.size()];
  return {std::make_unique<Watchdog>(),
          std::make_unique<ElasticProcessGroup>(std::move(event_loop), std::move(lines), rank),
          std::move(job_config)};
}

}  // namespace shardwell::runtime
