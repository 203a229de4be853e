// What launchers put into the environment.

#include <algorithm>
#include <map>

#include "cluster/cluster_spec.h"
#include "cluster/slurm.h"
#include "tests/fuzz/target.h"

namespace shardwell::fuzz {
namespace {

/// Each variable has one part of the input.
cluster::Environment environment_of(const std::vector<std::string>& names, std::string_view input) {
  return [names, values = parts_of(input, names.size())](const char* name) {
    const auto place = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    return place < names.size() && !values[place].empty() ? std::optional(values[place])
                                                          : std::nullopt;
  };
}

void feed_hosts(std::string_view input) {
  const cluster::Environment environment = environment_of(
      {"SLURM_JOB_NODELIST", "SLURM_TASKS_PER_NODE", "SLURM_NTASKS", "SLURM_GPUS_PER_NODE",
       "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS", "SLURM_STEP_NUM_TASKS", "SLURM_HET_SIZE",
       "SLURM_NTASKS_HET_GROUP_0", "SLURM_NTASKS_HET_GROUP_1", "SLURM_JOB_NODELIST_HET_GROUP_0",
       "SLURM_JOB_NODELIST_HET_GROUP_1"},
      input);
  for (const cluster::SlurmTask& task : cluster::slurm_tasks(environment))
    expect(!task.host.empty(), "a task has a host");
  static_cast<void>(cluster::role_in_slurm(environment));
  static_cast<void>(cluster::launch_of(environment));
  if (const auto neighbours = cluster::local_ranks_of(environment))
    expect(neighbours->place < neighbours->names.size(), "a process is among its neighbours");
}

std::vector<std::string> host_seeds() {
  return {joined({"r[1-2]n[08-10],login", "4(x6),2", "26", "h100:4"}),
          joined({"n[1,3]", "", "5", "", "1", "1", "0,1,2", "5"}),
          joined({"", "", "", "", "2", "0", "2", "3", "2", "1", "2", "n1", "n[2-3]"})};
}

void feed_tf_config(std::string_view input) {
  const cluster::Environment environment =
      environment_of({"TF_CONFIG", "SHARDWELL_CONNECT"}, input);
  const auto membership =
      cluster::cluster_spec_of(cluster::with_environment({}, environment), environment);
  if (!membership) return;
  expect(!membership->servers.empty(), "a job has a ps");
  expect(membership->role != Role::ps || membership->index.value() < membership->servers.size(),
         "a ps is listed");
  for (const cluster::HostPort& address : membership->servers)
    expect(cluster::parse_address(address.text()) == address, "an address reads as it is written");
}

std::vector<std::string> tf_config_seeds() {
  const std::string cluster =
      R"({"cluster": {"chief": ["c:1"], "worker": ["w:2", "x:3"], "ps": ["p:7070", "[::1]:9"]}, )";
  return {cluster + R"("task": {"type": "worker", "index": 1}})",
          cluster + R"("task": {"type": "ps", "index": 0}, "environment": "cloud"})",
          cluster + R"("task": {"type": "evaluator", "index": 0}})",
          joined({"", "n1:7070,[fe80::1]:7070"})};
}

}  // namespace

const Target kHosts{"hosts", feed_hosts, host_seeds};
const Target kTfConfig{"tf_config", feed_tf_config, tf_config_seeds};

}  // namespace shardwell::fuzz
