#include "tests/sim/actor.h"

#include <cmath>
#include <numeric>

namespace shardwell::test {

Actor::Actor(const Scenario& scenario, std::size_t worker, client::Client& client, Referee& referee)
    : scenario_(scenario), worker_(worker), client_(client), referee_(referee) {
  const Scenario::Program& program = scenario.programs[worker];
  for (std::size_t v = 0; v < scenario.variables.size(); ++v) {
    declare(scenario.variables[v], scenario.supplied(worker, v));
  }
  declare(scenario.ledger, {});
  declare(scenario.table, {});
  if (program.only_reads) then([this] { return client_.sit_out(); });

  for (std::size_t phase = 0; phase < program.phases.size(); ++phase) {
    for (std::size_t turn = 0; turn < program.phases[phase].size(); ++turn) {
      if (program.only_reads) {
        start_pulls({worker, phase, 0})();
      } else {
        step({worker, phase, turn}, program.phases[phase][turn]);
      }
    }
    all_reduce(phase);
  }
  start_pulls({worker, program.phases.size(), 0})();
  then([this] { return client_.leave(); });
}

bool Actor::advance() {
  if (script_.empty() || (awaited_ && !awaited_->done())) return false;
  awaited_ = script_.front()();
  script_.pop_front();
  return true;
}

void Actor::declare(const store::VariableSpec& spec, std::vector<float> values) {
  const auto& kept = borrowed_.emplace_back(std::move(values));
  then([this, &spec, &kept] { return client_.declare(spec, kept); });
  then([this] {
    variables_.push_back(&dynamic_cast<client::DeclareOperation&>(*awaited_).variable());
    return nullptr;
  });
}

std::function<void()> Actor::start_pulls(Referee::Place place) {
  struct Pull {
    std::vector<float> values;
    Awaited operation;
  };
  const auto pulls = std::make_shared<std::vector<Pull>>(scenario_.variables.size() + 1);
  for (std::size_t v = 0; v < pulls->size(); ++v) {
    then([this, pulls, v] {
      Pull& pull = (*pulls)[v];
      pull.values.assign(variables_[v]->size, std::nanf(""));
      pull.operation = client_.pull(*variables_[v], pull.values);
      return nullptr;
    });
  }
  const auto rows = std::make_shared<Pull>();
  then([this, rows] {
    rows->values.assign(scenario_.ids.size() * scenario_.table.size(), std::nanf(""));
    rows->operation = client_.pull(*variables_.back(), scenario_.ids, true, rows->values);
    return nullptr;
  });
  return [this, pulls, rows, place] {
    then([rows] { return rows->operation; });
    for (std::size_t v = 0; v < pulls->size(); ++v)
      then([pulls, v] { return (*pulls)[v].operation; });
    then([this, pulls, rows, place] {
      referee_.pulled_rows(place, rows->values);
      for (std::size_t v = 0; v + 1 < pulls->size(); ++v)
        referee_.pulled(place, v, (*pulls)[v].values);
      std::vector<store::ElementRange> chunks;
      for (const auto& shard : variables_[pulls->size() - 1]->shards) {
        for (std::uint64_t i = 0; i < shard.layout.chunks(); ++i)
          chunks.push_back(shard.layout.chunk(i));
      }
      referee_.pulled_ledger(place, pulls->back().values, chunks);
      return nullptr;
    });
  };
}

void Actor::step(Referee::Place place, const Scenario::Commit& commit) {
  const std::size_t ledger = scenario_.variables.size();
  const std::vector<float> entry(scenario_.ledger.size(),
                                 std::ldexp(1.0F, 4 * static_cast<int>(worker_)));
  const auto open = [&] {
    then([this, &commit] {
      client_.open_step(commit.samples);
      return nullptr;
    });
    push(ledger, wire::PushKind::add, entry, !commit.overlapped);
    for (auto& [ids, gradients] : scenario_.rows(commit)) {
      then([this, ids = ids, &kept = borrowed_.emplace_back(std::move(gradients))] {
        client_.push(*variables_.back(), wire::PushKind::gradient, ids, kept);
        return nullptr;
      });
    }
  };

  const auto check_before = start_pulls(place);
  if (!commit.overlapped) check_before();
  if (commit.after_a_drop) {
    open();
    for (const std::size_t v : commit.pushes)
      push(v, wire::PushKind::gradient, std::vector(scenario_.variables[v].size(), 9.0F), true);
    then([this] {
      client_.drop_step();
      return nullptr;
    });
  }
  open();
  for (const std::size_t v : commit.pushes) {
    push(v, wire::PushKind::gradient, scenario_.gradient(commit, v), !commit.overlapped);
  }

  if (commit.reads_means) read_means(place);

  const auto committed = std::make_shared<std::shared_ptr<client::CommitOperation>>();
  then([this, committed, place] {
    referee_.committing(place);
    *committed = client_.commit();
    return nullptr;
  });
  std::function<void()> check_after;
  if (commit.overlapped) check_after = start_pulls({place.worker, place.phase, place.commits + 1});
  then([committed] { return *committed; });
  then([this, committed, place] {
    referee_.committed(place, (*committed)->result());
    return nullptr;
  });
  if (commit.overlapped) {
    check_before();
    check_after();
  }
}

void Actor::push(std::size_t variable, wire::PushKind kind, std::vector<float> values, bool waits) {
  const auto& kept = borrowed_.emplace_back(std::move(values));
  then([this, variable, kind, &kept, waits] {
    const Awaited copy =
        client_.push(*variables_[variable], kind, client::TypedBuffer(Buffer<const float>(kept)));
    return waits ? copy : nullptr;
  });
}

void Actor::read_means(Referee::Place place) {
  then([this] {
    return client_.mean_gradients(std::span(variables_).first(scenario_.variables.size()), true);
  });
  then([this, place] {
    const auto& read = dynamic_cast<client::MeanGradientsOperation&>(*awaited_);
    std::vector<std::span<const float>> means;
    for (const auto* variable : std::span(variables_).first(scenario_.variables.size())) {
      const std::span<const float> mean = means.emplace_back(read.mean_of(variable->id));
      const double norm =
          std::sqrt(std::inner_product(mean.begin(), mean.end(), mean.begin(), 0.0));
      if (std::abs(read.norm_of(variable->id) - norm) > 1e-5 * norm)
        throw Violation("a norm is not that of its mean");
    }
    referee_.read_means(place, means);
    return nullptr;
  });
}

void Actor::all_reduce(std::size_t phase) {
  // Long enough to be spread over the ps ranks under the smallest budget.
  const auto values = std::make_shared<std::vector<std::int64_t>>(
      scenario_.settings.seed % 8 == 0 ? 20'000 : 1, static_cast<std::int64_t>(worker_) + 1);
  then([this, values] {
    return client_.collective({wire::CollectiveKind::all_reduce, wire::ElementType::int64},
                              std::as_bytes(std::span(*values)),
                              std::as_writable_bytes(std::span(*values)));
  });
  then([this, values, phase] {
    if (std::ranges::count(*values, referee_.reduction(phase)) != std::ssize(*values)) {
      throw Violation("an all-reduce gave the wrong sum");
    }
    return nullptr;
  });
}

}  // namespace shardwell::test
