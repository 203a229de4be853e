#include "tests/sim/scenario.h"

#include <algorithm>
#include <cmath>

#include "store/table/keys.h"
#include "tests/support/optimizers.h"

namespace shardwell::test {
namespace {

// The ledger holds six digits of four bits exactly.
constexpr std::uint64_t kMostWorkers = 6;
constexpr std::uint64_t kMostPhases = 3;
constexpr std::uint64_t kMostCommits = 5;

std::uint64_t random_size(Random& random) {
  return random.one_in(12) ? random.between(60'000, 200'000) : random.between(1, 5000);
}

store::VariableSpec random_variable(Random& random, std::size_t index) {
  const std::vector<Optimizer> optimizers = every_optimizer();
  store::VariableSpec spec =
      store::tensor_spec("v" + std::to_string(index), {random_size(random)},
                         {.init = Uniform{},
                          .optimizer = optimizers[random.below(optimizers.size())],
                          .schedule = {random.below(3), StepDecay{3, 0.5}},
                          .clip_value = random.one_in(4) ? 0.2 : 0});
  if (random.one_in(3)) spec.init = store::SuppliedValues{};
  return spec;
}

store::VariableSpec random_table(Random& random) {
  std::vector<Optimizer> optimizers = every_optimizer();
  optimizers.insert(optimizers.end(), 3, RowwiseAdagrad{.weight_decay = 0.1});
  return store::table_spec(
      "table", random.one_in(8) ? random.between(100, 400) : random.between(1, 20),
      {.optimizer = optimizers[random.below(optimizers.size())],
       .clip_value = random.one_in(4) ? 0.2 : 0,
       .admit_after = static_cast<std::uint32_t>(random.one_in(3) ? random.between(2, 5) : 1),
       .evict_after = static_cast<std::uint32_t>(random.one_in(3) ? random.between(1, 4) : 0)});
}

Scenario::Commit random_commit(Random& random, std::size_t variables) {
  Scenario::Commit commit{.samples = random.below(6), .pushes = {}, .gradient_seed = random.bits()};
  for (std::size_t variable = 0; variable < variables; ++variable) {
    if (random.one_in(4)) continue;
    commit.pushes.push_back(variable);
    std::swap(commit.pushes.back(), commit.pushes[random.below(commit.pushes.size())]);
  }
  commit.poisoned = commit.samples > 0 && !commit.pushes.empty() && random.one_in(15);
  commit.after_a_drop = random.one_in(6);
  commit.overlapped = random.one_in(3);
  commit.reads_means = random.one_in(5);
  return commit;
}

}  // namespace

Scenario::Scenario(std::uint64_t seed) {
  Random random(seed);
  const std::uint64_t workers = random.between(1, kMostWorkers);
  const bool colocated = random.one_in(3);
  members.assign(workers, {colocated ? Role::colocated : Role::worker, "host"});
  for (std::uint64_t ps = colocated ? 0 : random.between(1, 4); ps > 0; --ps) {
    members.push_back({Role::ps, "host"});
    std::swap(members.back(), members[random.below(members.size())]);
  }
  topology = Network::random_topology(members.size(), random);

  settings.seed = seed;
  if (random.one_in(2)) settings.mode = Mode::async;
  if (settings.mode == Mode::async && random.one_in(2)) settings.staleness = random.below(3);
  if (random.one_in(4)) settings.clip_norm = 5;
  if (random.one_in(2)) settings.buffer_bytes = std::uint64_t{1} << 20U;  // And small buckets.

  for (std::uint64_t count = random.between(1, 4); variables.size() < count;) {
    variables.push_back(random_variable(random, variables.size()));
  }
  ledger = store::tensor_spec(kLedger, {random_size(random)}, {});
  table = random_table(random);
  ids.resize(random.one_in(3) ? random.between(1, 4) : random.between(1, 300));
  const bool bunched = random.one_in(4);  // As rows from a scan are.
  for (std::uint64_t& id : ids) {
    id = random.one_in(2) ? random.bits() : random.below(50);
    if (bunched && !random.one_in(50)) id = store::id_of(id >> 40U);
  }

  const std::uint64_t phases = random.between(1, kMostPhases);
  programs.resize(workers);
  for (Program& program : programs) {
    program.only_reads = random.one_in(8);
    program.phases.resize(random.one_in(4) ? random.between(1, phases) : phases);
    for (auto& phase : program.phases) {
      phase.resize(random.below(kMostCommits + 1));
      for (Commit& commit : phase) commit = random_commit(random, variables.size());
    }
  }
}

std::vector<float> Scenario::gradient(const Commit& commit, std::size_t variable) const {
  auto values = Random(commit.gradient_seed + variable).floats(variables[variable].size());
  if (commit.poisoned && variable == commit.pushes.back())
    values[values.size() / 2] = std::nanf("");
  return values;
}

std::vector<PlainTable::Push> Scenario::rows(const Commit& commit) const {
  Random random(commit.gradient_seed - 1);
  std::vector<PlainTable::Push> pushes(random.below(3));
  for (auto& [chosen, gradients] : pushes) {
    chosen.resize(random.below(ids.size() + 1));
    for (std::uint64_t& id : chosen) id = ids[random.below(ids.size())];
    if (random.one_in(2)) chosen = ids;  // As pulled, so the rows' numbers come back.
    gradients = random.floats(chosen.size() * table.size());
  }
  return pushes;
}

std::vector<float> Scenario::supplied(std::size_t worker, std::size_t variable) const {
  return Random(worker * 100 + variable).floats(variables[variable].size());
}

}  // namespace shardwell::test
