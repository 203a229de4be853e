#include "runtime/bootstrap/rendezvous.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cluster/environment.h"
#include "cluster/roles.h"
#include "runtime/bootstrap/absent_ranks.h"
#include "runtime/bootstrap/collective.h"
#include "runtime/bootstrap/out_folder.h"
#include "runtime/bootstrap/settings.h"
#include "wire/archive.h"

namespace shardwell::runtime {
namespace {

constexpr std::size_t kGpuBufferBytes = std::size_t{512} << 20U;  // NCCL needs large transfers.

RankHello introduce(const transport::ProcessGroup& world, const Options& given,
                    const std::optional<Error>& local_error) {
  RankHello hello{world.host(), world.host_name()};
  if (local_error) {
    hello.failure = wire::Abort::of(*local_error);
    return hello;
  }
  try {
    const auto environment = cluster::process_environment();
    const Options options = cluster::with_environment(given, environment);
    hello.role = options.role;
    hello.evaluators = options.evaluators;
    hello.ps = options.ps.value_or(Ps::automatic());
    hello.settings = settings_of(options);
    hello.transport = options.transport;
    hello.device = options.device;
    hello.buffer_bytes = options.buffer_bytes;
    hello.window_bytes = options.window_bytes;
    hello.out = absolute_path(options.out, "out");
    hello.inventory = survey(options, world.size());
  } catch (const Error& error) {
    hello.failure = wire::Abort::of(error);
  }
  return hello;
}

std::vector<RankHello> exchange(transport::ProcessGroup& world, const RankHello& own) {
  wire::Bytes bytes;
  wire::BinaryWriter writer(bytes);
  writer.write(wire::kProtocolVersion);
  writer.write(own);

  std::vector<RankHello> hellos;
  for (const wire::Bytes& theirs : world.all_gather(bytes)) {
    wire::BinaryReader reader(theirs);
    require(reader.next<std::uint32_t>() == wire::kProtocolVersion,
            fmt::format("rank {} and rank {} run different versions of shardwell", world.rank(),
                        hellos.size()));
    reader.read(hellos.emplace_back());
  }
  return hellos;
}

/// The name of the first option on which two workers differ, or null.
const char* differing_option(const RankHello& a, const RankHello& b) {
  if (const char* option = differing_option(a.settings, b.settings)) return option;
  if (a.settings.max_rejections != b.settings.max_rejections) return "max_rejections";
  if (a.buffer_bytes != b.buffer_bytes) return "buffer_bytes";
  if (a.settings.memory_limit != b.settings.memory_limit) return "memory_limit";
  if (a.out.has_value() != b.out.has_value()) return "out";
  if (a.settings.checkpoints != b.settings.checkpoints) return "checkpoints";
  if (a.settings.init_from != b.settings.init_from) return "init_from";
  if (a.settings.timeout_seconds != b.settings.timeout_seconds) return "timeout";
  if (a.settings.compression != b.settings.compression) return "compression";
  if (a.settings.trace.has_value() != b.settings.trace.has_value()) return "trace";
  if (a.transport != b.transport) return "transport";
  if (a.device != b.device) return "device";
  if (a.window_bytes != b.window_bytes) return "window_bytes";
  return nullptr;
}

wire::Roster roster_of(const std::vector<RankHello>& hellos, std::span<const wire::Rank> ranks,
                       std::vector<cluster::RankPlacement>& seats) {
  Ps ps = Ps::automatic();
  for (const RankHello& hello : hellos) {
    require(ps == Ps::automatic() || hello.ps == Ps::automatic() || hello.ps == ps,
            fmt::format("rank {} asks for another number of ps ranks than an earlier rank does",
                        ranks[seats.size()]));
    if (hello.ps != Ps::automatic()) ps = hello.ps;
    seats.push_back({hello.host, hello.role, hello.inventory.gpus});
  }
  let_gpus_choose_roles(hellos, seats, ps);
  std::vector<wire::Roster::RankInfo> members;
  for (const Role role : cluster::assign_roles(seats, ps)) {
    members.push_back({role, hellos[members.size()].host_name, {}, ranks[members.size()]});
  }
  return wire::Roster(std::move(members));
}

/// `hellos` are those of these ranks, which are all but the evaluators.
JobConfig agree_to_train(const std::vector<RankHello>& hellos, std::span<const wire::Rank> ranks) {
  std::vector<cluster::RankPlacement> seats;
  wire::Roster roster = roster_of(hellos, ranks, seats);
  const RankHello& chief = hellos[roster.workers().front()];
  for (const wire::Rank rank : roster.workers()) {
    if (const char* option = differing_option(chief, hellos[rank])) {
      throw Error(ErrorCategory::usage,
                  fmt::format("{} and {} differ in the option {}. Give all workers the same",
                              roster.describe_worker(0), roster.describe(rank), option));
    }
  }
  for (const wire::Rank rank : roster.ps()) {
    require(chief.out || !hellos[rank].out,
            fmt::format("{} has the option out, but the workers do not. Give it to them",
                        roster.describe(rank)));
  }
  GpuLayout gpus = lay_out_gpus(hellos, seats, roster);
  require(!gpus.shards_on_gpu || !chief.settings.compresses(),
          "tensors on GPUs are not compressed. Push 16-bit gradients, or name a transport other "
          "than nccl");
  wire::JobSettings settings = chief.settings;
  settings.shards_on_gpu = gpus.shards_on_gpu;
  if (gpus.shards_on_gpu) settings.buffer_bytes = chief.buffer_bytes.value_or(kGpuBufferBytes);
  return {std::move(roster),  settings,        chief.transport,
          chief.window_bytes, std::move(gpus), chief.out};
}

JobConfig agree(const std::vector<RankHello>& all, wire::Rank self) {
  std::vector<std::optional<Role>> roles;
  for (const RankHello& hello : all) {
    if (hello.failure) throw hello.failure->error();
    roles.push_back(hello.role);
  }
  cluster::choose_evaluators(roles, std::ranges::max(all, {}, &RankHello::evaluators).evaluators);
  std::vector<RankHello> hellos;
  std::vector<wire::Rank> ranks;
  std::vector<wire::Roster::RankInfo> evaluators;
  for (wire::Rank rank = 0; rank < all.size(); ++rank) {
    if (roles[rank] == Role::evaluator) {
      evaluators.push_back({Role::evaluator, all[rank].host_name, {}, rank});
    } else {
      hellos.push_back(all[rank]);
      ranks.push_back(rank);
    }
  }
  JobConfig job_config = agree_to_train(hellos, ranks);
  require(evaluators.empty() || job_config.out,
          "an evaluator reads checkpoints, and the job has none. Give it the option out");
  job_config.evaluators = std::move(evaluators);
  if (all[self].out) job_config.out = all[self].out;
  return job_config;
}

std::unique_ptr<transport::ProcessGroup> open_world(std::optional<Communicator> communicator,
                                                    Transport transport,
                                                    const ErrorReporter& report) {
  const auto environment = cluster::process_environment();
  const auto launch = cluster::launch_of(environment);
  // Every task finds this same error, and srun lets each run to its end, so only one prints it.
  const bool speaks =
      !launch || !launch->is_srun || environment("SLURM_PROCID").value_or("0") == "0";
  try {
    if (!launch && !communicator && !transport::mpi_is_started()) {
      cluster::check_is_alone(environment);
      return transport::single_process_group();
    }
    require(!communicator || transport::mpi_is_started(),
            "a communicator was given, but the MPI that shardwell is built with has not been "
            "started. Call MPI_Init first, and build the program, or mpi4py, with the same MPI");
    if (!transport::mpi_is_started() && transport::mpi_is_open_mpi()) {
      if (const auto advice = cluster::check_srun(*launch); advice && speaks)
        transport::print_line(*advice);
    }
    auto world = transport::mpi_process_group(communicator, transport);
    if (launch && !communicator) cluster::check_world_size(*launch, world->size());
    return world;
  } catch (const Error& error) {
    if (speaks || error.category() != ErrorCategory::usage) report(error);
    throw;
  }
}

/// Runs a collective stage of the start. Bad usage or input stops all ranks at the same point, so
/// they can part in good order. Any other error may be this rank's alone.
template <class Stage>
auto together(transport::ProcessGroup& world, const ErrorReporter& report, Stage stage) {
  try {
    return stage();
  } catch (const Error& error) {
    const bool everywhere =
        error.category() == ErrorCategory::usage || error.category() == ErrorCategory::input;
    if (!everywhere || world.rank() == 0) report(error);
    if (everywhere) world.close();
    throw;
  }
}

/// Collective: opens this rank's GPU, if it has one. What goes wrong is mostly so for all, and
/// should be said once.
std::unique_ptr<device::Gpu> open_gpu(transport::ProcessGroup& world, const JobConfig& agreed) {
  const auto& ordinals = agreed.gpus.ordinals;
  if (std::ranges::none_of(ordinals, &std::optional<int>::has_value)) return nullptr;
  std::unique_ptr<device::Gpu> gpu;
  std::string fault;
  try {
    if (const auto ordinal = ordinals[world.rank()]) {
      gpu = std::make_unique<device::Gpu>(*ordinal);
      gpu->driver().make_current();
    }
  } catch (const Error& error) {
    fault = fmt::format("{} cannot use its GPU: {}", agreed.roster.describe(world.rank()),
                        error.what());
  }
  require_of_all(world, fault);
  return gpu;
}

}  // namespace

void print_error(const Error& error) { transport::print_line(error.what()); }

void BootstrapState::part() const {
  watchdog->watch(job_config.settings.timeout(), [] { return "MPI to finish"; });
  world->close();
  watchdog->rest();
}

BootstrapState bootstrap(const Options& options, std::optional<Communicator> communicator,
                         const ErrorReporter& report, const std::optional<Error>& local_error,
                         const std::optional<Launcher>& launcher) {
  auto watchdog = std::make_unique<Watchdog>();
  watchdog->watch(wire::seconds(is_timeout(options.timeout) ? options.timeout : Options{}.timeout),
                  absent_ranks(!communicator && !launcher));
  auto world = launcher ? transport::socket_process_group(*launcher)
                        : open_world(communicator, options.transport, report);
  if (world->size() == 1) watchdog->rest();
  JobConfig job_config = together(*world, report, [&] {
    return agree(exchange(*world, introduce(*world, options, local_error)), world->rank());
  });
  std::optional<std::size_t> evaluator;
  for (std::size_t i = 0; i < job_config.evaluators.size(); ++i) {
    if (job_config.evaluators[i].known_as == world->rank()) evaluator = i;
  }
  if (!job_config.evaluators.empty()) world->set_aside(evaluator.has_value());
  watchdog->rest();
  return {std::move(watchdog), std::move(world), std::move(job_config), nullptr, evaluator};
}

JobConfig predict_layout(const Options& options, const std::vector<cluster::SlurmTask>& tasks) {
  std::map<std::string, std::uint32_t> hosts;
  std::vector<RankHello> hellos;
  for (const auto& [host, role, gpus] : tasks) {
    RankHello& hello =
        hellos.emplace_back(RankHello{hosts.try_emplace(host, hosts.size()).first->second, host,
                                      role, options.ps.value_or(Ps::automatic())});
    hello.device = options.device;
    hello.evaluators = options.evaluators;
    hello.out = options.out;
    if (options.device != Device::cpu) hello.inventory.gpus = gpus;
    for (int gpu = 0; gpu < std::ssize(hello.inventory.gpus); ++gpu)
      hello.inventory.ordinals.push_back(gpu);
    if (hello.inventory.gpus.empty())
      hello.inventory.why_no_gpu = hello.inventory.why_no_nccl = "Slurm gives it none";
  }
  return agree(hellos, 0);
}

Connections connect(BootstrapState& bootstrapped, const ErrorReporter& report) {
  const JobConfig& agreed = bootstrapped.job_config;
  transport::ProcessGroup& world = *bootstrapped.world;
  if (world.size() > 1) {
    // A dead run's lease may have to expire first.
    bootstrapped.watchdog->watch(agreed.settings.timeout() + 2 * checkpoint::Lease::kExpiry,
                                 [who = agreed.roster.describe(world.rank())] {
                                   return "the other ranks to connect to " + who;
                                 });
  }
  return together(world, report, [&] {
    auto disk = open_disk(world, agreed);
    if (world.rank() == 0 && !agreed.gpus.notice.empty()) transport::print_line(agreed.gpus.notice);
    bootstrapped.gpu = open_gpu(world, agreed);
    Connections connections{world.connect(agreed.roster, agreed.transport, agreed.window_bytes),
                            bootstrapped.gpu.get(), std::move(disk)};
    if (agreed.settings.shards_on_gpu && world.size() > 1) {
      constexpr std::chrono::minutes kTimeForNccl(3);
      bootstrapped.watchdog->watch(agreed.settings.timeout() + kTimeForNccl, [] {
        return "NCCL to connect the ranks. NCCL_DEBUG=INFO shows what it tries, NCCL_SOCKET_IFNAME "
               "picks its network, and the two-sided transport goes without it";
      });
      connections.nccl = transport::open_nccl(world, agreed.roster, *bootstrapped.gpu);
    }
    const bool is_mute = connections.routes.calls_mpi && !world.allows_background_calls();
    const auto are_mute = all_gather(world, static_cast<std::uint8_t>(is_mute));
    for (wire::Rank rank = 0; rank < are_mute.size(); ++rank) {
      if (are_mute[rank] != 0) connections.mute.push_back(rank);
    }
    bootstrapped.watchdog->rest();
    return connections;
  });
}

}  // namespace shardwell::runtime
