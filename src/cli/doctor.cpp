#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "cli/commands.h"
#include "runtime/bootstrap/out_folder.h"
#include "runtime/bootstrap/rendezvous.h"
#include "shardwell/cpu.h"

namespace shardwell::cli {
namespace {

void say(const std::string& subject, const std::string& finding) {
  fmt::print("{:<14}{}\n", subject, finding);
  static_cast<void>(std::fflush(stdout));
}

/// The median time of a push and a pull, for the slowest worker while all are at it.
double round_trip(Worker& worker, std::size_t floats, std::size_t times) {
  const Tensor tensor =
      worker.tensor(fmt::format("{} floats", floats), {floats}, {.optimizer = Sgd{.lr = 1}});
  std::vector<float> values(floats);
  std::vector<double> seconds(times);
  for (double& each : seconds) {
    const auto start = std::chrono::steady_clock::now();
    Step step = worker.step(1);
    std::ranges::fill(step.gradient(tensor), -1.0F);
    step.commit();
    tensor.pull(values);
    each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  if (std::ranges::any_of(values, [&](float value) {
        return std::abs(value / static_cast<float>(times) - 1) > 1e-3F;
      })) {
    throw Error(ErrorCategory::internal,
                fmt::format("wrong values came over the {} transport", worker.transport()));
  }
  std::ranges::sort(seconds);
  std::array slowest{seconds[times / 2]};
  worker.all_reduce(slowest, Reduction::max);
  return slowest[0];
}

/// Returns whether it works. A path that cannot be had is refused on all ranks alike; any other
/// error leaves them in no state to go on, and is thrown.
bool try_path(const std::string& name, const Options& options, bool speaks) try {
  constexpr std::size_t kManyFloats = std::size_t{4} << 20U;
  Job job(options);
  if (job.is_worker()) {
    const double latency = round_trip(job.worker(), 16, 101);
    const double bandwidth =
        2 * sizeof(float) * kManyFloats / round_trip(job.worker(), kManyFloats, 5);
    if (job.worker().is_chief())
      say(name, fmt::format("works: a small step takes {:.0f} us, and a worker moves {:.2f} GB/s",
                            latency * 1e6, bandwidth / 1e9));
  }
  job.finish();
  return true;
} catch (const Error& error) {
  if (error.category() != ErrorCategory::usage) throw;
  if (speaks) say(name, fmt::format("cannot be used: {}", error.what()));
  return false;
}

bool try_folder(runtime::BootstrapState& bootstrapped) {
  std::string finding = "every ps sees it, and ps 0 can write to it";
  bool works = true;
  try {
    static_cast<void>(runtime::open_disk(*bootstrapped.world, bootstrapped.job_config));
  } catch (const Error& error) {
    finding = fmt::format("cannot be used: {}", error.what());
    works = false;
  }
  if (bootstrapped.world->rank() == 0) say("--out", finding);
  return works;
}

void describe_ranks(const wire::Roster& roster) {
  std::set<std::string> hosts;
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) hosts.insert(roster.host(rank));
  say("ranks",
      roster.size() == 1
          ? "this process is alone. Start it with mpirun or srun --mpi=pmix to try the network"
          : fmt::format("{} on {} host(s): {} ps and {} workers", roster.size(), hosts.size(),
                        roster.ps().size(), roster.workers().size()));
  say("cpu", std::string(simd()));
}

int doctor(const Flags& flags) {
  Options options = layout_options(flags);
  options.timeout = flags.seconds("timeout");
  // The trial jobs are among these ranks, and must leave the user's own job alone.
  const auto users_out = cluster::process_environment()("SHARDWELL_OUT");
  for (const char* name : {"SHARDWELL_OUT", "SHARDWELL_MODE", "SHARDWELL_CONNECT", "TF_CONFIG"})
    unsetenv(name);  // NOLINT(concurrency-mt-unsafe): there are no threads yet.
  if (options.evaluators > 0 || options.role == Role::evaluator)
    Flags::refuse("evaluators", "doctor tries only the ranks that train");
  const auto with = [&](Transport transport, Device device) {
    Options chosen = options;
    chosen.transport = transport;
    chosen.device = device;
    return chosen;
  };
  // This starts MPI as the one-sided transport would, and keeps it up between the jobs below.
  Options outer = with(Transport::one_sided, Device::cpu);
  outer.out = flags.has("out") ? flags.text("out") : users_out;
  std::optional<runtime::BootstrapState> bootstrapped;
  try {
    bootstrapped = runtime::bootstrap(outer, std::nullopt, runtime::print_error);
  } catch (const Error& reported) {
    return reported.exit_status();
  }

  const bool speaks = bootstrapped->world->rank() == 0;
  try {
    if (speaks) describe_ranks(bootstrapped->job_config.roster);
    bool is_well = !outer.out || try_folder(*bootstrapped);
    is_well &= try_path("two-sided", with(Transport::two_sided, Device::cpu), speaks);
    try_path("one-sided", with(Transport::one_sided, Device::cpu), speaks);
    if (options.device != Device::cpu) {
      const bool has_cuda =
          try_path("cuda, staged", with(Transport::two_sided, Device::cuda), speaks);
      if (has_cuda) try_path("cuda, nccl", with(Transport::nccl, Device::cuda), speaks);
      is_well &= has_cuda || options.device != Device::cuda;
    }
    bootstrapped->part();
    return is_well ? 0 : 1;
  } catch (const Error& error) {
    if (speaks) runtime::print_error(error);
    return error.exit_status();
  }
}

}  // namespace

Command doctor_command() {
  return {"doctor",
          "Try each transport and device between the launcher's ranks",
          {layout_flags(),
           {"Checks",
            {{"out", "DIR", "Also check that every ps reaches this folder"},
             {"timeout", "SECONDS", "How long to wait for a rank", "30"}}}},
          doctor};
}

}  // namespace shardwell::cli
