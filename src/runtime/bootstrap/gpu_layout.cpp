#include "runtime/bootstrap/gpu_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cluster/environment.h"
#include "cluster/gpus.h"
#include "device/driver.h"
#include "transport/nccl/nccl.h"

namespace shardwell::runtime {
namespace {

bool allows_nccl(Transport transport) {
  return transport == Transport::automatic || transport == Transport::nccl;
}

bool has_gpu(const RankHello& hello) { return !hello.inventory.gpus.empty(); }
bool has_nccl(const RankHello& hello) { return hello.inventory.why_no_nccl.empty(); }

/// Why the shards cannot be on GPUs, given that every worker has one; empty if they can.
std::string why_not_nccl(std::span<const RankHello> hellos, const wire::Roster& roster,
                         const cluster::GpuAssignment& deal) {
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    const GpuInventory& own = hellos[rank].inventory;
    if (own.gpus.empty())
      return fmt::format("{} has no GPU: {}", roster.describe(rank), own.why_no_gpu);
  }
  if (!deal.all_have_their_own)
    return "there are more ranks than GPUs, and NCCL needs one for each";
  std::set<std::pair<std::uint32_t, std::string_view>> cards;
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    const std::vector<std::string>& own = hellos[rank].inventory.cards;
    if (!own.empty() &&
        !cards.emplace(hellos[rank].host, own.at(deal.choices[rank].value())).second)
      return "two ranks have MIG instances of one card, and NCCL needs a card for each";
  }
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    if (has_nccl(hellos[rank])) continue;
    return fmt::format("{} has no NCCL: {}", roster.describe(rank),
                       hellos[rank].inventory.why_no_nccl);
  }
  return {};
}

}  // namespace

GpuInventory survey(const Options& options, int ranks) {
  GpuInventory own{{}, {}, "its device is cpu", "its transport is not nccl"};
  if (options.device == Device::cpu) return own;
  try {
    // NCCL takes ranks with different values of this variable for ranks of different hosts, and so
    // lets them share a GPU. That is how its path is tested on a single one.
    const std::string host = cluster::process_environment()("NCCL_HOSTID").value_or("");
    for (const device::GpuInfo& gpu : device::find_gpus()) {
      own.gpus.push_back(gpu.uuid + host);
      own.cards.push_back(gpu.card + host);
      own.ordinals.push_back(gpu.ordinal);
    }
    if (!allows_nccl(options.transport)) return own;
    if (ranks > 1) transport::load_nccl();
    own.why_no_nccl.clear();
  } catch (const Error& error) {
    (own.gpus.empty() ? own.why_no_gpu : own.why_no_nccl) = error.what();
  }
  return own;
}

void let_gpus_choose_roles(std::span<const RankHello> hellos,
                           std::span<cluster::RankPlacement> seats, Ps& ps) {
  if (ps != Ps::automatic() ||
      std::ranges::any_of(seats, [](const auto& seat) { return seat.role.has_value(); }))
    return;
  if (std::ranges::all_of(hellos, has_nccl) &&
      cluster::assign_gpus(seats, std::vector(seats.size(), Role::colocated)).all_have_their_own) {
    ps = Ps::colocated();
  } else if (std::ranges::count(hellos, Device::cuda, &RankHello::device) == std::ssize(hellos) &&
             std::ranges::any_of(hellos, has_gpu)) {
    for (cluster::RankPlacement& seat : seats) {
      if (seat.gpus.empty()) seat.role = Role::ps;
    }
  }
}

GpuLayout lay_out_gpus(std::span<const RankHello> hellos,
                       std::span<const cluster::RankPlacement> seats, const wire::Roster& roster) {
  const RankHello& chief = hellos[roster.workers().front()];
  GpuLayout layout{std::vector<std::optional<int>>(roster.size())};
  for (const wire::Rank rank : roster.workers()) {
    if (has_gpu(hellos[rank])) continue;
    const std::string lack =
        fmt::format("{} has no GPU: {}", roster.describe(rank), hellos[rank].inventory.why_no_gpu);
    if (chief.device == Device::cuda || chief.transport == Transport::nccl) {
      throw Error(ErrorCategory::usage,
                  fmt::format("{} was asked for, but {}",
                              chief.device == Device::cuda ? "CUDA" : "NCCL", lack));
    }
    if (std::ranges::any_of(roster.workers(),
                            [&](wire::Rank any) { return has_gpu(hellos[any]); })) {
      layout.notice = lack + "; all workers use their CPUs";
    }
    return layout;
  }

  std::vector<Role> roles;
  roles.reserve(roster.size());
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) roles.push_back(roster.role(rank));
  const cluster::GpuAssignment deal = cluster::assign_gpus(seats, roles);
  const std::string obstacle = why_not_nccl(hellos, roster, deal);
  if (!obstacle.empty() && chief.transport == Transport::nccl) {
    throw Error(ErrorCategory::usage, "NCCL was asked for, but " + obstacle);
  }
  layout.shards_on_gpu = obstacle.empty();
  if (deal.workers_share) {
    layout.notice = "there are more workers than GPUs, so some share one";
  } else if (deal.all_have_their_own && !obstacle.empty() && allows_nccl(chief.transport)) {
    layout.notice = obstacle + "; tensors go through host memory";
  }
  for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
    if (roles[rank] == Role::ps && !layout.shards_on_gpu) continue;
    layout.ordinals[rank] = hellos[rank].inventory.ordinals.at(deal.choices[rank].value());
  }
  return layout;
}

}  // namespace shardwell::runtime
