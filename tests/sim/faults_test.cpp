// Runs a job again and again, in a new layout and with a new fault each time, until it is done.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "checkpoint/folder.h"
#include "tests/sim/trainee.h"

namespace shardwell::test {
namespace {

constexpr std::uint64_t kTimeout = 2'000'000;

enum class Fault : std::uint8_t {
  none,
  death,
  suspension,
  interrupt,
  exception,
  power_cut,
  failing_disk,
  garbled_write,
  count
};

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw Violation(otherwise);
}

std::vector<wire::Roster::RankInfo> random_members(const Course& course, Random& random) {
  const bool is_huge = course.workers > 100;
  const bool colocated = !is_huge && random.one_in(3);
  std::vector<wire::Roster::RankInfo> members(course.workers,
                                              {colocated ? Role::colocated : Role::worker, "host"});
  for (std::uint64_t ps = colocated ? 0 : is_huge ? 64 : random.between(1, 5); ps > 0; --ps) {
    members.push_back({Role::ps, "host"});
    std::swap(members.back(), members[random.below(members.size())]);
  }
  return members;
}

class Attempt {
 public:
  Attempt(const Course& course, MemoryFiles& files, Fault fault, Random& random)
      : saves_by_itself_(!course.settings.checkpoints.value().manual),
        files_(files),
        fault_(fault),
        random_(random),
        members_(random_members(course, random)),
        cluster_(members_, Network::random_topology(members_.size(), random), course.settings,
                 random.bits(), &files) {
    for (const wire::Rank rank : cluster_.roster().workers()) {
      Trainee& trainee = trainees_.emplace_back(course, record_, cluster_, rank, random.bits());
      cluster_.set_program(rank, [&trainee] { return trainee.advance(); });
    }
    const std::uint64_t ps = cluster_.roster().ps().size();
    const std::uint64_t commits =
        course.steps * (course.settings.mode == Mode::sync ? course.workers : 1);
    const bool is_of_disk = fault >= Fault::power_cut;
    countdown_ =
        random.between(1, is_of_disk ? 20 * (ps + 2) * random.between(1, course.steps > 20 ? 40 : 4)
                                     : (2 * commits + 10) * (ps + 1));
    cluster_.watch_messages([this, is_of_disk](wire::Rank /*to*/, wire::Message& /*message*/) {
      if (!is_of_disk && --countdown_ == 0) strike();
    });
    files.before_call = [this, is_of_disk] {
      if (is_of_disk && --countdown_ == 0) strike();
      if (failing_calls_ == 0) return;
      --failing_calls_;
      throw Error(ErrorCategory::storage, "the disk is full");
    };
  }

  /// `promised` is the step up to which the job is known to be stored.
  const Record& run(std::uint64_t& promised) {
    cluster_.start_clocks();
    cluster_.network().run();
    files_.before_call = [] {};
    files_.garbles = false;
    require(record_.resumed.value_or(promised) >= promised,
            fmt::format("resumed at {}, but step {} was stored", record_.resumed.value_or(0),
                        promised));
    promised = std::max(promised, record_.stored_step);
    if (fault_ == Fault::power_cut && struck_at_) return record_;

    for (wire::Rank rank = 0; rank < members_.size(); ++rank) {
      const protocol::RankStateMachine& member = cluster_.member(rank);
      require(rank == victim_ || member.final_error() || member.is_stopped(),
              cluster_.roster().describe(rank) + " hangs");
    }
    for (const auto& [time, error] : cluster_.reports()) check_report(time, error);
    require(cluster_.reports().size() <= 1 || victim_ == cluster_.roster().coordinator(),
            "an error is reported twice");
    const bool is_rescued = fault_ == Fault::exception && saves_by_itself_;
    if (is_rescued || (cluster_.reports().empty() && !victim_))
      promised = std::max(promised, record_.last_step);
    return record_;
  }

 private:
  void strike() {
    Network& network = cluster_.network();
    const auto anyone = static_cast<wire::Rank>(random_.below(members_.size()));
    struck_at_ = network.now();
    switch (fault_) {
      case Fault::death:
        return network.kill(victim_.emplace(anyone));
      case Fault::suspension:
        // The scheduler does not reach all ranks at once.
        for (wire::Rank rank = 0; rank < members_.size(); ++rank) {
          network.after(random_.below(kTimeout / 8), rank,
                        [&network, rank, time = 10 * kTimeout + random_.below(kTimeout / 8)] {
                          network.pause(rank, time);
                        });
        }
        return;
      case Fault::interrupt:
        return cluster_.member(anyone).interrupt();
      case Fault::exception:
        cluster_.set_program(anyone, {});
        return cluster_.member(anyone).abort_program({ErrorCategory::program, "it threw"});
      case Fault::power_cut:
        for (wire::Rank rank = 0; rank < members_.size(); ++rank) network.kill(rank);
        failing_calls_ = ~std::uint64_t{0};
        return;
      case Fault::failing_disk:
        failing_calls_ = random_.one_in(2) ? 1 : random_.between(1, 100);
        return;
      default:
        files_.garbles = fault_ == Fault::garbled_write;
    }
  }

  void check_report(std::uint64_t time, const Error& error) const {
    const std::string text = error.what();
    if (fault_ == Fault::exception) return require(text == "it threw", text);
    // The step that should be the last may be so long in coming that the job stops without it.
    if (fault_ == Fault::interrupt)
      return require(error.category() == ErrorCategory::interrupted, text);
    if (!victim_)
      return require(
          struck_at_ && fault_ > Fault::power_cut && error.category() == ErrorCategory::storage,
          text);
    require(error.category() == ErrorCategory::peer_lost, text);
    require(text.find(fmt::format("(rank {} on host) for", *victim_)) != std::string::npos,
            "the wrong rank is blamed: " + text);
    require(time <= *struck_at_ + kTimeout + kTimeout / 8, "a death is noticed late");
  }

  bool saves_by_itself_;
  MemoryFiles& files_;
  Fault fault_;
  Random& random_;
  std::vector<wire::Roster::RankInfo> members_;
  Cluster cluster_;
  Record record_;
  std::deque<Trainee> trainees_;
  std::uint64_t countdown_ = 0;
  std::uint64_t failing_calls_ = 0;
  std::optional<std::uint64_t> struck_at_;
  std::optional<wire::Rank> victim_;
};

/// Damages a file of the newest checkpoint if an older one lacks that file, and returns its step.
std::optional<std::uint64_t> rot(MemoryFiles& files, Random& random) {
  const auto checkpoints = checkpoint::checkpoints_in(files, Cluster::kFolder);
  if (checkpoints.empty()) return std::nullopt;
  const auto names = files.list(checkpoints.front());
  const std::string& name = names[random.below(names.size())];
  for (const checkpoint::Path& older : std::span(checkpoints).subspan(1)) {
    if (name.starts_with(checkpoint::kLayerPrefix) && files.open(older / name)) continue;
    files.flip_a_bit(checkpoints.front() / name, random);
    return checkpoint::read_manifest(files, older).step;
  }
  return std::nullopt;
}

/// Whether a job would resume from several layers of one ps.
bool has_chain(MemoryFiles& files) {
  const auto checkpoints = checkpoint::checkpoints_in(files, Cluster::kFolder);
  return !checkpoints.empty() &&
         std::ranges::any_of(checkpoint::read_manifest(files, checkpoints.front()).chains,
                             [](const auto& chain) { return chain.size() > 1; });
}

/// Returns how often a fault has left the job to resume from a chain.
int survive(const Course& course) {
  const std::uint64_t seed = course.settings.seed;
  int chains = 0;
  Random random(~seed);
  MemoryFiles files(Cluster::kFolder);
  std::uint64_t promised = 0;
  for (std::uint64_t faults = course.workers > 100 ? 1 : random.between(1, 4); faults > 0;
       --faults) {
    const auto fault = static_cast<Fault>(random.between(1, static_cast<int>(Fault::count) - 1));
    Attempt(course, files, fault, random).run(promised);
    if (fault == Fault::power_cut || random.one_in(2)) files.cut_power(random);
    chains += has_chain(files) ? 1 : 0;
  }
  if (random.one_in(4)) promised = rot(files, random).value_or(promised);
  require(Attempt(course, files, Fault::none, random).run(promised).has_checked_result,
          "the last run does not finish");
  return chains;
}

TEST(Faults, NoRunIsLostAndNoneHangs) {
  for_each_seed(300, [](std::uint64_t seed) { survive(Course(seed)); });
}

TEST(Faults, NoRowIsLostFromAChainOfLayers) {
  int chains = 0;
  int runs = 0;
  for_each_seed(150, [&](std::uint64_t seed) {
    chains += survive(Course(seed, Course::Kind::incremental));
    ++runs;
  });
  EXPECT_GE(chains, runs / 2);
}

}  // namespace
}  // namespace shardwell::test
