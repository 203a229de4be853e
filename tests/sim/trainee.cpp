#include "tests/sim/trainee.h"

#include <array>

#include "tests/support/optimizers.h"

namespace shardwell::test {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw Violation(otherwise);
}

}  // namespace

Course::Course(std::uint64_t seed, Kind kind) {
  Random random(seed);
  const bool is_incremental = kind == Kind::incremental;
  const bool is_huge = !is_incremental && seed % 300 == 7;
  workers = is_huge ? 1000 : random.between(1, seed % 10 == 0 ? 20 : 5);
  steps = is_huge ? 2 : random.between(2, 20);
  if (is_incremental) {
    workers = random.between(1, 2);
    steps = random.between(25, 50);
  }
  settings.seed = seed;
  settings.timeout_seconds = 2;
  if (!is_incremental && random.one_in(3)) {
    settings.mode = Mode::async;
    steps *= workers;
    if (random.one_in(2)) settings.staleness = random.below(3);
  }
  settings.checkpoints = {.every_steps = random.one_in(4) ? 0 : random.between(1, 1 + steps / 3),
                          .every_seconds = random.one_in(2) ? 0 : 0.1,
                          .keep = static_cast<int>(random.between(1, 3)),
                          .manual = settings.mode == Mode::sync && random.one_in(2)};
  if (is_incremental) settings.checkpoints->every_steps = 1;

  const std::vector<Optimizer> optimizers = every_optimizer();
  const auto size = [&] {
    return !is_huge && !is_incremental && random.one_in(15) ? random.between(60'000, 200'000)
                                                            : random.between(1, 300);
  };
  weights = store::tensor_spec("weights", {size()},
                               {.init = Uniform{},
                                .optimizer = optimizers[random.below(optimizers.size())],
                                .schedule = {2, StepDecay{3, 0.5}}});
  ledger = store::tensor_spec("ledger", {size()}, {});
  if (!is_incremental && random.one_in(4)) {
    settings.memory_limit = 1;  // No room for a snapshot, nor for a table.
  } else {
    const std::uint64_t lifetime = is_incremental ? 12 : 3;
    table = store::table_spec(
        "table", random.between(1, 8),
        {.optimizer = optimizers[random.below(optimizers.size())],
         .admit_after = static_cast<std::uint32_t>(random.one_in(3) ? 3 : 1),
         .evict_after = static_cast<std::uint32_t>(random.one_in(3) ? lifetime : 0)});
    for (std::uint64_t count = random.between(is_incremental ? 60 : 1, 100); count > 0; --count)
      ids.push_back(random.bits());
  }
  if (settings.mode == Mode::async) return;

  Sequential model(seed, 0);
  model.declare(weights);
  if (table) model.declare(*table);
  for (std::uint64_t step = 0; step < steps; ++step) {
    std::vector<Sequential::Share> shares;
    shares.reserve(workers);
    for (std::size_t worker = 0; worker < workers; ++worker) shares.push_back(share(step, worker));
    model.step(shares);
  }
  last_weights = model.values(weights.name);
  if (table) last_rows = model.table(table->name).pull(ids);
}

Sequential::Share Course::share(std::uint64_t step, std::size_t worker) const {
  Random random((settings.seed * 4096 + step) * 1024 + worker);
  Sequential::Share share{random.between(1, 4), {{weights.name, random.floats(weights.size())}}};
  if (!table) return share;
  std::vector<std::uint64_t> chosen(random.between(1, 10));
  for (std::uint64_t& id : chosen) id = ids[random.below(ids.size())];
  share.rows[table->name].push_back({chosen, random.floats(chosen.size() * table->size())});
  return share;
}

Trainee::Trainee(const Course& course, Record& record, Cluster& cluster, wire::Rank rank,
                 std::uint64_t seed)
    : course_(course),
      record_(record),
      cluster_(cluster),
      rank_(rank),
      client_(*cluster.member(rank).client()),
      random_(seed) {}

bool Trainee::advance() { return !is_computing_ && program_.advance(); }

Awaited Trainee::compute() {
  is_computing_ = true;
  const std::uint64_t most = random_.one_in(20 * course_.workers) ? 8'000'000 : 20'000;
  cluster_.network().after(random_.below(most), rank_, [this] {
    is_computing_ = false;
    cluster_.wake(rank_);
  });
  return nullptr;
}

void Trainee::check_start(const Resumed& resumed) {
  require(record_.resumed.value_or(resumed.step) == resumed.step,
          "two workers resume at different steps");
  record_.resumed = resumed.step;
  if (course_.settings.mode == Mode::async || resumed.step == 0) return;
  require(std::ranges::equal(resumed.bytes, bytes_of(std::array{resumed.step}).span()),
          "the remembered bytes are of another step");
}

Program Trainee::run() {
  const std::size_t worker = cluster_.roster().worker_at(rank_);
  const bool sync = course_.settings.mode == Mode::sync;
  co_yield compute();  // So it may join late.
  const auto join = client_.ask<wire::ResumePoint>(wire::GetResumePoint{});
  co_yield join;
  check_start(join->reply().resumed());

  const auto weights = client_.declare(course_.weights, {});
  const auto ledger = client_.declare(course_.ledger, {});
  const auto table = course_.table ? client_.declare(*course_.table, {}) : ledger;
  co_yield table;

  const std::vector<float> ones(course_.ledger.size(), 1);
  const std::vector trained{&weights->variable()};
  std::vector<float> pulled(course_.weights.size());
  std::array made{join->reply().resumed().step};
  for (std::uint64_t step = made[0] + (sync ? 0 : worker);
       step < course_.steps && !client_.should_stop(); step += sync ? 1 : course_.workers) {
    co_yield client_.pull(weights->variable(), pulled);
    co_yield compute();
    const Sequential::Share share = course_.share(step, worker);
    client_.open_step(share.samples);
    client_.push(weights->variable(), wire::PushKind::gradient,
                 client::TypedBuffer(Buffer<const float>(share.gradients.begin()->second)));
    client_.push(ledger->variable(), wire::PushKind::add,
                 client::TypedBuffer(Buffer<const float>(ones)));
    for (const auto& [name, pushes] : share.rows) {
      const auto& [ids, gradients] = pushes.front();
      client_.push(table->variable(), wire::PushKind::gradient, ids, gradients);
    }
    made[0] = step + 1;
    if (random_.one_in(10 * course_.workers)) co_yield client_.mean_gradients(trained);
    client_.remember(bytes_of(made).span());
    const auto commit = client_.commit();
    co_yield commit;
    record_.last_step = std::max(record_.last_step, commit->result().number);
    require(!sync || commit->result().number == made[0], "a step has the wrong number");

    const bool is_last = made[0] == course_.steps || client_.should_stop();
    if (!commit->result().wants_checkpoint && !(is_last && course_.settings.checkpoints->manual))
      continue;
    const bool waits = is_last || random_.one_in(4);
    co_yield client_.checkpoint(bytes_of(made).span(),
                                waits ? Saving::to_the_end : Saving::in_background);
    if (waits) record_.stored_step = std::max(record_.stored_step, made[0]);
  }

  std::array<std::int64_t, 1> stopped{client_.should_stop() ? 1 : 0};
  co_yield client_.collective({wire::CollectiveKind::all_reduce, wire::ElementType::int64},
                              std::as_bytes(std::span(stopped)),
                              std::as_writable_bytes(std::span(stopped)));
  if (worker == 0 && stopped[0] == 0) {
    std::vector<float> values(course_.ledger.size());
    co_yield client_.pull(ledger->variable(), values);
    const auto commits = static_cast<float>(course_.steps * (sync ? course_.workers : 1));
    require(std::ranges::count(values, commits) == std::ssize(values),
            "a commit is lost, or counts twice");
    values.resize(course_.weights.size());
    co_yield client_.pull(weights->variable(), values);
    require(!sync || values == course_.last_weights,
            "the weights differ from an undisturbed run's");
    if (sync && course_.table) {
      values.resize(course_.last_rows.size());
      co_yield client_.pull(table->variable(), course_.ids, true, values);
      require(values == course_.last_rows, "the rows differ from an undisturbed run's");
    }
    record_.has_checked_result = true;
  }
  co_yield client_.leave();
}

}  // namespace shardwell::test
