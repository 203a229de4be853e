#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "runtime/rendezvous.h"

namespace shardwell::cli {
namespace {

std::uint32_t index_of(const wire::Roster& roster, wire::Rank rank) {
  return roster.role(rank) == Role::ps ? roster.ps_at(rank) : roster.worker_at(rank);
}

void print_json(const runtime::Agreement& agreement) {
  const wire::Roster& roster = agreement.roster;
  auto ranks = nlohmann::ordered_json::array();
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    const std::optional<int> gpu = agreement.gpus.ordinals[rank];
    ranks.push_back({{"rank", rank},
                     {"host", roster.host(rank)},
                     {"role", to_string(roster.role(rank))},
                     {"index", index_of(roster, rank)},
                     {"gpu", gpu ? nlohmann::ordered_json(*gpu) : nullptr}});
  }
  fmt::print("{}\n", ranks.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_table(const runtime::Agreement& agreement) {
  const wire::Roster& roster = agreement.roster;
  fmt::print("{:>4}  {:<9}  {:>5}  {:>3}  {}\n", "rank", "role", "index", "gpu", "host");
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    const std::optional<int> gpu = agreement.gpus.ordinals[rank];
    fmt::print("{:>4}  {:<9}  {:>5}  {:>3}  {}\n", rank, to_string(roster.role(rank)),
               index_of(roster, rank), gpu ? std::to_string(*gpu) : "-", roster.host(rank));
  }
}

int plan(const Flags& flags) {
  const auto print = flags.has("json") ? print_json : print_table;
  const Options options = layout_options(flags);
  const auto environment = cluster::process_environment();
  const auto launch = cluster::launch_of(environment);
  const bool can_meet = launch && (!launch->is_srun || launch->has_pmix);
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
    if (assembly.world->rank() == 0) print(assembly.agreement);
    assembly.world->close();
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
