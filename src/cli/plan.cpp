#include <fmt/format.h>

#include <algorithm>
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
  const Options options = layout_options(flags);
  try {
    const auto [watchdog, world, agreement, gpu] =
        runtime::assemble(options, std::nullopt, runtime::print_error);
    if (world->rank() == 0) (flags.has("json") ? print_json : print_table)(agreement);
    world->close();
    return 0;
  } catch (const Error& reported) {
    return reported.exit_status();
  }
}

}  // namespace

Command plan_command() {
  return {"plan",
          "Show which rank would be what, without training",
          {layout_flags(), {"Output", {{"json", "", "Print a JSON list in rank order"}}}},
          plan};
}

}  // namespace shardwell::cli
