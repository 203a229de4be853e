#include "tests/sim/cluster.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>

namespace shardwell::test {
namespace {

constexpr std::uint64_t kBetweenTicks = 50'000;

std::optional<std::uint64_t> setting(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::optional(std::stoull(text)) : std::nullopt;
}

}  // namespace

/// Does each chunk of work some time after it was started, and tells of it later still.
class Cluster::Disk final : public checkpoint::AsyncDisk {
 public:
  Disk(Cluster& cluster, wire::Rank rank, MemoryFiles& files, std::uint64_t token)
      : cluster_(cluster), rank_(rank), files_(files), token_(token), random_(token + rank) {}

  [[nodiscard]] const checkpoint::Path& folder() const override { return folder_; }
  [[nodiscard]] std::uint64_t token() const override { return token_; }
  void check_lease() const override {}
  void remove_at_end(checkpoint::Path /*folder: it is left, as after a kill*/) override {}

  void start(Work work, Done done) override {
    const auto failure = std::make_shared<std::exception_ptr>();
    next([this, failure, work = std::move(work)] {
      try {
        if (!cluster_.member(rank_).final_error()) work(files_);
      } catch (...) {
        *failure = std::current_exception();
      }
    });
    next([this, failure, done = std::move(done)] {
      cluster_.member(rank_).attempt([&] { done(*failure); });
      cluster_.wake(rank_);
    });
  }

 private:
  void next(std::function<void()> event) {
    Network& network = cluster_.network_;
    free_at_ =
        std::max(free_at_, network.now()) + random_.below(random_.one_in(10) ? 200'000 : 500);
    network.after(free_at_ - network.now(), rank_, std::move(event));
  }

  Cluster& cluster_;
  wire::Rank rank_;
  MemoryFiles& files_;
  std::uint64_t token_;
  Random random_;
  checkpoint::Path folder_ = kFolder;
  std::uint64_t free_at_ = 0;
};

Cluster::Cluster(std::vector<wire::Roster::RankInfo> members, Network::Topology topology,
                 wire::JobSettings settings, std::uint64_t seed, MemoryFiles* files)
    : roster_(std::move(members)),
      settings_(std::move(settings)),
      network_(
          std::move(topology), seed,
          [this](wire::Rank from, wire::Rank to, wire::Message message) {
            deliver(from, to, std::move(message));
          },
          [this](wire::Rank rank) { wake(rank); }),
      processes_(roster_.size()) {
  for (wire::Rank rank = 0; rank < roster_.size(); ++rank) {
    Process& process = processes_[rank];
    if (files != nullptr && roster_.role(rank) != Role::worker)
      process.disk = std::make_unique<Disk>(*this, rank, *files, seed);
    process.member.emplace(
        wire::JobContext{network_.port(rank), roster_, settings_, rank, threads_},
        std::uint64_t{1} << 30U, process.disk.get(), [this](const Error& error) {
          reports_.push_back({network_.now(), error});
        });
    wake(rank);
  }
}

Cluster::~Cluster() = default;

void Cluster::set_program(wire::Rank rank, std::function<bool()> advance) {
  processes_[rank].program = std::move(advance);
}

void Cluster::start_clocks() {
  for (wire::Rank rank = 0; rank < roster_.size(); ++rank)
    network_.later(rank, [this, rank] { tick(rank); });
}

void Cluster::tick(wire::Rank rank) {
  Process& process = processes_[rank];
  protocol::RankStateMachine& own = member(rank);
  if (own.final_error() || own.is_stopped()) return;
  const std::uint64_t now = network_.now();
  if (now >= process.next_heartbeat) {
    own.failure_detector().heartbeat();
    process.next_heartbeat = now + static_cast<std::uint64_t>(own.failure_detector().interval() /
                                                              std::chrono::microseconds(1));
  }
  own.tick(std::chrono::microseconds(now - std::exchange(process.last_tick, now)));
  wake(rank);
  network_.after(kBetweenTicks, rank, [this, rank] { tick(rank); });
}

void Cluster::deliver(wire::Rank from, wire::Rank to, wire::Message message) {
  if (!roster_.talk(from, to)) throw Violation("two workers talk to each other");
  if (!std::holds_alternative<wire::Heartbeat>(message)) {
    if (from != to && member(to).is_stopped() && reports_.empty())
      throw Violation(fmt::format("a message of kind {} from {} reaches {}, which has stopped",
                                  message.index(), roster_.describe(from), roster_.describe(to)));
    if (watch_) watch_(to, message);
  }
  if (network_.is_dead(to)) return;
  member(to).receive(from, std::move(message));
  wake(to);
}

// One call at a time, so that other ranks' events fall in between.
void Cluster::wake(wire::Rank rank) {
  if (std::exchange(processes_[rank].is_scheduled, true)) return;
  network_.later(rank, [this, rank] {
    Process& process = processes_[rank];
    process.is_scheduled = false;
    bool worked = member(rank).advance();
    worked |= process.program && !member(rank).final_error() && process.program();
    if (worked) wake(rank);
  });
}

void for_each_seed(std::uint64_t count, const std::function<void(std::uint64_t)>& run) {
  const auto only = setting("SHARDWELL_SIM_SEED");
  const std::uint64_t percent = setting("SHARDWELL_SIM_PERCENT").value_or(100);
  const std::uint64_t end = only ? *only + 1 : (count * percent + 99) / 100;
  for (std::uint64_t seed = only.value_or(0); seed < end; ++seed) {
    ASSERT_NO_THROW(run(seed)) << "replay with SHARDWELL_SIM_SEED=" << seed;
  }
}

}  // namespace shardwell::test
