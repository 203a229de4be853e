#include "tests/sim/referee.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "kernels/cpu/kernels.h"
#include "tests/support/sequential.h"

namespace shardwell::test {
namespace {

void require(bool holds, Referee::Place place, std::string_view what) {
  if (holds) return;
  throw Violation(fmt::format("worker {}, phase {}, after {} commits: {}", place.worker,
                              place.phase, place.commits, what));
}

}  // namespace

Referee::Referee(const Scenario& scenario)
    : scenario_(scenario), sync_(scenario.settings.mode == Mode::sync), phase_starts_{0} {
  std::size_t phases = 0;
  for (const auto& program : scenario.programs) phases = std::max(phases, program.phases.size());
  submitted_.assign(scenario.programs.size(), std::vector<std::size_t>(phases + 1));
  for (std::size_t phase = 0; phase < phases; ++phase) {
    std::size_t longest = 0;
    for (std::size_t worker = 0; worker < scenario.programs.size(); ++worker) {
      longest = std::max(longest, commits(worker, phase).size());
    }
    phase_starts_.push_back(phase_starts_.back() + longest);
  }
  if (sync_) play_sync();
}

std::span<const Scenario::Commit> Referee::commits(std::size_t worker, std::size_t phase) const {
  const Scenario::Program& program = scenario_.programs[worker];
  if (program.only_reads || phase >= program.phases.size()) return {};
  return program.phases[phase];
}

void Referee::play_sync() {
  Sequential model(scenario_.settings.seed, scenario_.settings.clip_norm);
  const auto record = [&](SyncStep step) {
    for (const auto& spec : scenario_.variables) step.values.push_back(model.values(spec.name));
    step.rows = model.table(scenario_.table.name).pull(scenario_.ids);
    steps_.push_back(std::move(step));
  };
  for (std::size_t v = 0; v < scenario_.variables.size(); ++v) {
    model.declare(scenario_.variables[v], scenario_.supplied(0, v));
  }
  model.declare(scenario_.table);
  record({});

  for (std::size_t phase = 0; phase + 1 < phase_starts_.size(); ++phase) {
    for (std::size_t turn = 0; turn < phase_starts_[phase + 1] - phase_starts_[phase]; ++turn) {
      SyncStep step;
      std::vector<Sequential::Share> shares;
      for (std::size_t worker = 0; worker < scenario_.programs.size(); ++worker) {
        if (turn >= commits(worker, phase).size()) continue;
        const Scenario::Commit& commit = commits(worker, phase)[turn];
        step.samples += commit.samples;
        step.accepted = step.accepted && !commit.poisoned;
        shares.push_back({commit.samples, {}});
        if (auto rows = scenario_.rows(commit); !rows.empty())
          shares.back().rows[scenario_.table.name] = std::move(rows);
        for (const std::size_t v : commit.pushes) {
          shares.back().gradients[scenario_.variables[v].name] = scenario_.gradient(commit, v);
        }
      }
      step.accepted ? model.step(shares) : model.reject_step();
      record(std::move(step));
    }
  }
}

std::uint64_t Referee::accepted_before(Place place) const {
  std::uint64_t accepted = 0;
  for (std::size_t phase = 0; phase <= place.phase; ++phase) {
    const auto own = commits(place.worker, phase);
    const std::size_t made = phase < place.phase ? own.size() : std::min(own.size(), place.commits);
    for (std::size_t turn = 0; turn < made; ++turn) {
      if (sync_ ? steps_[phase_starts_[phase] + turn + 1].accepted : !own[turn].poisoned)
        ++accepted;
    }
  }
  return accepted;
}

void Referee::committed(Place place, const StepResult& result) {
  const Scenario::Commit& commit = commits(place.worker, place.phase)[place.commits];
  if (sync_) {
    const std::size_t number = sync_steps_before(place) + 1;
    require(result.number == number, place, "the step has the wrong number");
    require(result.samples == steps_[number].samples, place, "the wrong workers took part");
    require(result.accepted == steps_[number].accepted, place, "the step has the wrong verdict");
    return;
  }
  require(async_numbers_.insert(result.number).second, place, "two commits share a number");
  require(result.accepted == !commit.poisoned, place, "the commit has the wrong verdict");
  if (!scenario_.settings.staleness) return;
  for (std::size_t other = 0; other < submitted_.size(); ++other) {
    const std::size_t made = submitted_[other][place.phase];
    const bool is_active = made < commits(other, place.phase).size();
    require(!is_active || place.commits + 1 <= made + *scenario_.settings.staleness, place,
            fmt::format("too far ahead of worker {}", other));
  }
}

void Referee::pulled(Place place, std::size_t variable, const std::vector<float>& values) const {
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }), place,
          "a parameter is not finite");
  if (holds_steps(place)) {
    require(values == steps_[sync_steps_before(place)].values[variable], place,
            fmt::format("variable {} differs from the sequential result", variable));
  }
}

void Referee::read_means(Place place, const std::vector<std::span<const float>>& means) const {
  if (!sync_) return;
  const SyncStep& step = steps_[sync_steps_before(place) + 1];
  for (std::size_t v = 0; v < means.size(); ++v) {
    if (!step.accepted) {
      require(!means[v].empty() && std::isnan(means[v].back()), place, "a mean hides a NaN");
      continue;
    }
    std::deque<std::vector<float>> gradients;
    std::vector<kernels::Source> sources;
    for (std::size_t worker = 0; worker < scenario_.programs.size(); ++worker) {
      const auto own = commits(worker, place.phase);
      if (place.commits >= own.size()) continue;
      const Scenario::Commit& commit = own[place.commits];
      if (commit.samples == 0 || std::ranges::count(commit.pushes, v) == 0) continue;
      sources.push_back({gradients.emplace_back(scenario_.gradient(commit, v)).data(),
                         static_cast<float>(static_cast<double>(commit.samples) /
                                            static_cast<double>(step.samples))});
    }
    std::vector<float> expected(sources.empty() ? 0 : scenario_.variables[v].size());
    if (!sources.empty()) kernels::sum(sources, expected);
    require(std::ranges::equal(means[v], expected), place,
            fmt::format("the mean gradient of variable {} is wrong", v));
  }
}

void Referee::pulled_rows(Place place, const std::vector<float>& rows) const {
  require(std::ranges::all_of(rows, [](float value) { return std::isfinite(value); }), place,
          "a row is not finite");
  require(!holds_steps(place) || rows == steps_[sync_steps_before(place)].rows, place,
          "the table differs from the sequential result");
}

void Referee::pulled_ledger(Place place, const std::vector<float>& values,
                            std::span<const store::ElementRange> chunks) const {
  for (const store::ElementRange chunk : chunks) {
    const auto part = std::span(values).subspan(chunk.begin, chunk.size());
    require(std::ranges::count(part, part.front()) == std::ssize(part), place, "a piece is torn");
    for (std::size_t worker = 0; worker < submitted_.size(); ++worker) {
      const std::uint64_t seen = static_cast<std::uint64_t>(part.front()) >> (4 * worker) & 15U;
      const bool exact = holds_steps(place) || worker == place.worker;
      // Past phases are whole. Of this one, another worker's part may be anywhere.
      const std::uint64_t least = accepted_before({worker, place.phase, exact ? place.commits : 0});
      const std::uint64_t most =
          exact ? least : accepted_before({worker, place.phase, submitted_[worker][place.phase]});
      require(least <= seen && seen <= most, place,
              fmt::format("saw {} commits of worker {}, not {} to {}", seen, worker, least, most));
    }
  }
}

std::int64_t Referee::reduction(std::size_t phase) const {
  std::int64_t sum = 0;
  for (std::size_t worker = 0; worker < scenario_.programs.size(); ++worker) {
    if (phase < scenario_.programs[worker].phases.size())
      sum += static_cast<std::int64_t>(worker) + 1;
  }
  return sum;
}

}  // namespace shardwell::test
