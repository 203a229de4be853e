#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "protocol/rank_state_machine.h"
#include "tests/sim/memory_files.h"
#include "tests/sim/network.h"

namespace shardwell::test {

/// One run of a job: the real protocol on every rank of a simulated network.
class Cluster {
 public:
  static constexpr const char* kFolder = "/out/checkpoints";

  struct Report {
    std::uint64_t time = 0;
    Error error;
  };

  /// `files` is for a job that uses a disk.
  Cluster(std::vector<wire::Roster::RankInfo> members, Network::Topology topology,
          wire::JobSettings settings, std::uint64_t seed, MemoryFiles* files = nullptr);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  /// `advance` makes the program's next call, or returns false.
  void set_program(wire::Rank rank, std::function<bool()> advance);
  /// `watch` sees each message but a heartbeat just before it arrives, and may change it.
  void watch_messages(std::function<void(wire::Rank to, wire::Message&)> watch) {
    watch_ = std::move(watch);
  }
  /// Has every rank heartbeat and count time until it has ended. Without this no time passes for
  /// them.
  void start_clocks();
  void wake(wire::Rank rank);

  [[nodiscard]] const wire::Roster& roster() const { return roster_; }
  [[nodiscard]] Network& network() { return network_; }
  [[nodiscard]] protocol::RankStateMachine& member(wire::Rank rank) {
    return processes_[rank].member.value();
  }
  /// What the user would have been told of errors.
  [[nodiscard]] const std::vector<Report>& reports() const { return reports_; }

 private:
  class Disk;

  struct Process {
    std::unique_ptr<Disk> disk;
    std::optional<protocol::RankStateMachine> member;
    std::function<bool()> program;
    bool is_scheduled = false;
    std::uint64_t last_tick = 0;
    std::uint64_t next_heartbeat = 0;
  };

  void deliver(wire::Rank from, wire::Rank to, wire::Message message);
  void tick(wire::Rank rank);

  store::TaskRunner threads_;
  wire::Roster roster_;
  wire::JobSettings settings_;
  Network network_;
  std::deque<Process> processes_;
  std::function<void(wire::Rank, wire::Message&)> watch_;
  std::vector<Report> reports_;
};

/// Calls `run` with so many seeds, or SHARDWELL_SIM_PERCENT of them, or only with
/// SHARDWELL_SIM_SEED.
void for_each_seed(std::uint64_t count, const std::function<void(std::uint64_t)>& run);

}  // namespace shardwell::test
