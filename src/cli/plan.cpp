#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "runtime/bootstrap/rendezvous.h"

namespace shardwell::cli {
namespace {

struct Planned {
  wire::Rank rank = 0;
  std::string host;
  Role role = Role::worker;
  std::size_t index = 0;
  std::optional<int> gpu{};
};

std::vector<Planned> ranks_of(const runtime::JobConfig& job_config) {
  const wire::Roster& roster = job_config.roster;
  std::vector<Planned> ranks;
  ranks.reserve(roster.size());
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    ranks.push_back({roster.known_as(rank), roster.host(rank), roster.role(rank),
                     roster.role(rank) == Role::ps ? roster.ps_at(rank) : roster.worker_at(rank),
                     job_config.gpus.ordinals[rank]});
  }
  for (std::size_t index = 0; const wire::Roster::RankInfo& evaluator : job_config.evaluators)
    ranks.push_back({evaluator.known_as.value(), evaluator.host, Role::evaluator, index++});
  std::ranges::sort(ranks, {}, &Planned::rank);
  return ranks;
}

void print_json(const runtime::JobConfig& job_config) {
  auto ranks = nlohmann::ordered_json::array();
  for (const auto& [rank, host, role, index, gpu] : ranks_of(job_config)) {
    ranks.push_back({{"rank", rank},
                     {"host", host},
                     {"role", to_string(role)},
                     {"index", index},
                     {"gpu", gpu ? nlohmann::ordered_json(*gpu) : nullptr}});
  }
  fmt::print("{}\n", ranks.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_table(const runtime::JobConfig& job_config) {
  fmt::print("{:>4}  {:<9}  {:>5}  {:>3}  {}\n", "rank", "role", "index", "gpu", "host");
  for (const auto& [rank, host, role, index, gpu] : ranks_of(job_config)) {
    fmt::print("{:>4}  {:<9}  {:>5}  {:>3}  {}\n", rank, to_string(role), index,
               gpu ? std::to_string(*gpu) : "-", host);
  }
}

int plan(const Flags& flags) {
  const auto print = flags.has("json") ? print_json : print_table;
  Options options = layout_options(flags);
  options.out = ".";  // Evaluators need one, and nothing is written.
  const auto environment = cluster::process_environment();
  const auto launch = cluster::launch_of(environment);
  const bool can_meet = launch && (!launch->is_srun || launch->has_pmix ||
                                   (launch->has_pmi && !transport::mpi_is_open_mpi()));
  try {
    if (const auto tasks =
            can_meet ? std::vector<cluster::SlurmTask>() : cluster::slurm_tasks(environment);
        !tasks.empty()) {
      print(runtime::predict_layout(cluster::with_environment(options, environment), tasks));
      return 0;
    }
  } catch (const Error& error) {
    runtime::print_error(error);
    return error.exit_status();
  }
  try {
    const runtime::BootstrapState bootstrapped =
        runtime::bootstrap(options, std::nullopt, runtime::print_error);
    if (bootstrapped.world->rank() == 0 && !bootstrapped.evaluator) print(bootstrapped.job_config);
    bootstrapped.part();
    return 0;
  } catch (const Error& reported) {
    return reported.exit_status();
  }
}

}  // namespace

Command plan_command() {
  return {"plan",
          "Show which rank would be what, under a launcher or from Slurm's variables",
          {layout_flags(), {"Output", {{"json", "", "Print a JSON list in rank order"}}}},
          plan};
}

}  // namespace shardwell::cli
