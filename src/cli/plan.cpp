#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "runtime/rendezvous.h"

namespace shardwell::cli {
namespace {

struct Planned {
  wire::Rank rank = 0;
  std::string host;
  Role role = Role::worker;
  std::size_t index = 0;
  std::optional<int> gpu{};
};

std::vector<Planned> ranks_of(const runtime::Agreement& agreement) {
  const wire::Roster& roster = agreement.roster;
  std::vector<Planned> ranks;
  ranks.reserve(roster.size());
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    ranks.push_back({roster.known_as(rank), roster.host(rank), roster.role(rank),
                     roster.role(rank) == Role::ps ? roster.ps_at(rank) : roster.worker_at(rank),
                     agreement.gpus.ordinals[rank]});
  }
  for (std::size_t index = 0; const wire::Roster::Member& evaluator : agreement.evaluators)
    ranks.push_back({evaluator.known_as.value(), evaluator.host, Role::evaluator, index++});
  std::ranges::sort(ranks, {}, &Planned::rank);
  return ranks;
}

void print_json(const runtime::Agreement& agreement) {
  auto ranks = nlohmann::ordered_json::array();
  for (const auto& [rank, host, role, index, gpu] : ranks_of(agreement)) {
    ranks.push_back({{"rank", rank},
                     {"host", host},
                     {"role", to_string(role)},
                     {"index", index},
                     {"gpu", gpu ? nlohmann::ordered_json(*gpu) : nullptr}});
  }
  fmt::print("{}\n", ranks.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_table(const runtime::Agreement& agreement) {
  fmt::print("{:>4}  {:<9}  {:>5}  {:>3}  {}\n", "rank", "role", "index", "gpu", "host");
  for (const auto& [rank, host, role, index, gpu] : ranks_of(agreement)) {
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
            can_meet ? std::vector<cluster::Task>() : cluster::slurm_tasks(environment);
        !tasks.empty()) {
      print(runtime::foresee(cluster::with_environment(options, environment), tasks));
      return 0;
    }
  } catch (const Error& error) {
    runtime::print_error(error);
    return error.exit_status();
  }
  try {
    const runtime::Assembly assembly =
        runtime::assemble(options, std::nullopt, runtime::print_error);
    if (assembly.world->rank() == 0 && !assembly.evaluator) print(assembly.agreement);
    assembly.part();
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
