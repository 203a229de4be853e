#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "cluster/slurm.h"
#include "protocol/rank_state_machine.h"
#include "runtime/bootstrap/gpu_layout.h"
#include "runtime/engine/disk_thread.h"
#include "runtime/engine/signals.h"
#include "runtime/engine/watchdog.h"
#include "shardwell/job.h"
#include "transport/nccl/nccl.h"
#include "transport/process_group.h"
#include "wire/roster.h"
#include "wire/settings.h"

// How the ranks of a job find each other and agree on what the job is.

namespace shardwell::runtime {

using protocol::ErrorReporter;

/// The reporter of `run` and of the command line.
void print_error(const Error& error);

/// The layout and settings on which all ranks have agreed.
struct JobConfig {
  wire::Roster roster;
  wire::JobSettings settings;
  Transport transport = Transport::automatic;
  std::optional<std::size_t> window_bytes;
  GpuLayout gpus;
  std::optional<std::string> out{};                  ///< This rank's path to the folder.
  std::size_t workers = roster.workers().size();     ///< For `Worker::count`.
  std::vector<wire::Roster::RankInfo> evaluators{};  ///< They are not in the roster.
};

/// What a rank has after the rendezvous, before it connects.
struct BootstrapState {
  std::unique_ptr<Watchdog> watchdog;  ///< It is disarmed between the calls below.
  std::unique_ptr<transport::ProcessGroup> world;
  JobConfig job_config;
  std::unique_ptr<device::Gpu> gpu{};      ///< Once connected, if this rank uses one.
  std::optional<std::size_t> evaluator{};  ///< Its place among them, if this rank is one.
  std::unique_ptr<SignalCatcher> signals{};

  /// Collective: closes the world, under the watchdog.
  void part() const;
};

/// A rank's connections to the others. The bootstrap state outlives them.
struct Connections {
  transport::Routes routes;
  device::Gpu* gpu = nullptr;
  std::unique_ptr<DiskThread> disk{};
  std::unique_ptr<transport::Nccl> nccl{};
  std::vector<wire::Rank> mute{};  ///< The ranks that cannot send heartbeats.
  store::MemoryBudget::Total* memory_of_all_jobs = nullptr;  ///< On a standing server.
};

/// Collective: the rendezvous. If any rank has wrong options or a `local_error`, all throw one
/// error.
[[nodiscard]] BootstrapState bootstrap(const Options& options,
                                       std::optional<Communicator> communicator,
                                       const ErrorReporter& report,
                                       const std::optional<Error>& local_error = {},
                                       const std::optional<Launcher>& launcher = {});

/// Returns the layout that `bootstrap` would choose for these tasks, without starting them.
[[nodiscard]] JobConfig predict_layout(const Options& options,
                                       const std::vector<cluster::SlurmTask>& tasks);

/// Collective. If a named transport cannot be had, all throw one error.
[[nodiscard]] Connections connect(BootstrapState& bootstrapped, const ErrorReporter& report);

}  // namespace shardwell::runtime
