#include "runtime/standing/guest.h"

#include <fmt/format.h>

#include <thread>

#include "cluster/secret.h"
#include "runtime/collective.h"
#include "runtime/interrupt_check.h"
#include "runtime/settings.h"
#include "runtime/standing/servers.h"
#include "transport/socket_channel.h"

namespace shardwell::runtime {
namespace {

using namespace std::chrono_literals;

/// The process group of an elastic worker: itself, and its connections to the servers.
class GuestWorld final : public transport::World {
 public:
  GuestWorld(std::unique_ptr<transport::Switchboard> switchboard, std::vector<Line> lines,
             wire::Rank rank)
      : switchboard_(std::move(switchboard)), lines_(std::move(lines)), rank_(rank) {}

  [[nodiscard]] wire::Rank rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return 1; }
  [[nodiscard]] std::uint32_t host() const override { return rank_; }
  [[nodiscard]] std::string host_name() const override {
    return transport::lone_world()->host_name();
  }
  [[nodiscard]] bool allows_background_calls() const override { return true; }
  [[nodiscard]] std::vector<wire::Bytes> all_gather(const wire::Bytes& own) override {
    return {own};
  }
  void close() override {}

  [[nodiscard]] transport::Wiring connect(const wire::Roster& roster, Transport /*transport*/,
                                          std::optional<std::size_t> /*window_bytes*/) override {
    auto channel = std::make_unique<transport::SocketChannel>();
    for (wire::PsIndex ps = 0; ps < lines_.size(); ++ps)
      channel->add(ps, std::move(lines_[ps]).release(), roster.describe_ps(ps) + " is lost: ");
    transport::Wiring wiring{.name = "socket", .self = rank_, .others = channel.get()};
    wiring.channels.push_back(std::move(channel));
    return wiring;
  }

 private:
  std::unique_ptr<transport::Switchboard> switchboard_;
  std::vector<Line> lines_;
  wire::Rank rank_;
};

wire::Enlist application(const Options& options, const Visit& visit) {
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
  wire::Settings settings = settings_of(options);
  settings.checkpoints = options.checkpoints;
  settings.expected_workers = visit.membership.listed_workers;
  std::vector<std::string> servers;
  for (const cluster::Address& address : visit.membership.servers)
    servers.push_back(address.text());
  return {job,
          settings,
          transport::lone_world()->host_name(),
          visit.membership.role == Role::evaluator,
          visit.membership.index,
          visit.last_step > 0 ? visit.run : std::nullopt,
          std::move(servers)};
}

std::pair<std::vector<Line>, wire::Pass> apply(transport::Switchboard& switchboard,
                                               const Visit& visit, const wire::Enlist& enlist) {
  constexpr auto kBetweenTries = 200ms;
  std::string told;
  InterruptCheck check;
  for (wire::Duration waited{};; waited += kBetweenTries) {
    const auto start = std::chrono::steady_clock::now();
    try {
      std::vector<Line> lines =
          call_cluster(switchboard, visit.membership.servers, enlist.settings.timeout());
      auto pass = lines.front().ask<wire::Pass>(enlist);
      for (Line& line : std::span(lines).subspan(1)) line.ask<wire::Agreed>(pass);
      return {std::move(lines), std::move(pass)};
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::peer_lost) throw;
      waited += std::chrono::steady_clock::now() - start;
      if (waited >= enlist.settings.timeout()) {
        throw Error(
            ErrorCategory::timeout,
            fmt::format("gave up after {:g} s: {}", enlist.settings.timeout_seconds, error.what()));
      }
      if (waited >= 1s && told != error.what())
        transport::print_line("waiting: " + (told = error.what()));
    }
    check.throw_if_interrupted();
    std::this_thread::sleep_for(kBetweenTries);
  }
}

}  // namespace

Assembly enlist(const Options& options, Visit& visit) {
  const wire::Enlist enlist = application(options, visit);
  const Equipment equipment = survey(options, 1);
  require(options.device != Device::cuda || !equipment.gpus.empty(),
          "CUDA was asked for, but this worker has no GPU: " + equipment.why_no_gpu);

  auto switchboard = std::make_unique<transport::Switchboard>(cluster::find_secret(
      options.secret_file, visit.membership.servers, cluster::process_environment()));
  auto [lines, pass] = apply(*switchboard, visit, enlist);
  if (visit.run != pass.run && pass.first_step < visit.last_step) {
    transport::print_line(
        fmt::format("the job has gone back to its checkpoint of step {}: at least {} updates were "
                    "lost, and their work is done again",
                    pass.first_step, visit.last_step - pass.first_step));
  }
  if (visit.run != pass.run) visit.last_step = pass.first_step;
  visit.run = pass.run;

  pass.settings.trace = enlist.settings.trace;
  pass.settings.is_unnamed = options.connect && options.job.empty();
  const std::vector<std::string>& listed = lines.front().greeting().cluster;
  Agreement agreement{wire::Roster::elastic(listed.empty() ? enlist.cluster : listed),
                      pass.settings,
                      Transport::automatic,
                      {},
                      {},
                      {},
                      pass.workers};
  const wire::Rank rank = agreement.roster.seat(pass.worker, pass.host, pass.place);
  agreement.gpus.ordinals.resize(rank + 1);
  if (!equipment.gpus.empty())
    agreement.gpus.ordinals[rank] =
        equipment.ordinals[pass.place.value_or(0) % equipment.ordinals.size()];
  return {std::make_unique<Watchdog>(),
          std::make_unique<GuestWorld>(std::move(switchboard), std::move(lines), rank),
          std::move(agreement)};
}

}  // namespace shardwell::runtime
