#include "server/updater.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "store/optimizers.h"
#include "wire/archive.h"

namespace shardwell::server {
namespace {

// Async updates overlap, so that a ps takes from several workers' links at once. Sync updates never
// do: a worker that has seen its step applied relies on the values holding still.
constexpr std::size_t kOpenAsyncUpdates = 8;

constexpr double kNormEpsilon = 1e-6;  // As in torch.nn.utils.clip_grad_norm_.
constexpr float kNoLimit = std::numeric_limits<float>::infinity();

/// All that a step's workers pushed to one variable, in worker order.
struct Pushed {
  std::optional<Part> assigned;
  std::vector<Part> added;
  std::vector<Part> gradients;
};

}  // namespace

Updater::Updater(const wire::Context& context, Variables& variables, Sweeper& sweeper)
    : context_(context),
      variables_(variables),
      sweeper_(sweeper),
      commits_(context.roster.workers().size()) {}

void Updater::receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Commit commit) {
  if (commits_.at(worker)) wire::malformed();
  commits_[worker] = Committed{ticket, std::move(commit)};
}

void Updater::receive(const wire::Norm& norm) {
  Update& update = open_.at(norm.step);
  update.result.gradient_norm = norm.value;
  const double scale = context_.settings.clip_norm / (norm.value + kNormEpsilon);
  apply(update, static_cast<float>(std::min(1.0, scale)));
}

bool Updater::advance() {
  const std::size_t most_open = context_.settings.mode == Mode::sync ? 1 : kOpenAsyncUpdates;
  if (orders_.empty() || open_.size() >= most_open) return false;
  const auto arrived = [this](wire::WorkerIndex worker) { return commits_.at(worker).has_value(); };
  if (!std::ranges::all_of(orders_.front().workers, arrived)) return false;
  begin(std::move(orders_.front()));
  orders_.pop_front();
  return true;
}

void Updater::begin(wire::Order order) {
  Update& update = open_[order.step];
  update.workers = std::move(order.workers);
  update.result.number = order.step;
  update.result.accepted = order.fault.empty();
  update.result.reason = std::move(order.fault);

  // Highest worker first, so that the lowest has the last word on a rate.
  for (auto worker = update.workers.rbegin(); worker != update.workers.rend(); ++worker) {
    const wire::Commit& commit = commits_[*worker]->commit;
    update.result.samples += commit.samples;
    for (const wire::RateChange& rate : commit.rates) {
      store::set_learning_rate(variables_.at(rate.variable).tuning.optimizer, rate.lr);
    }
  }

  if (!update.result.accepted) return finish(update);
  plan(update);
  if (context_.settings.clip_norm > 0) return measure(update);
  apply(update, 1);
}

void Updater::plan(Update& update) {
  std::map<wire::VariableId, Pushed> by_variable;
  for (const wire::WorkerIndex worker : update.workers) {
    const auto& [ticket, commit] = *commits_[worker];
    for (const wire::Push& push : commit.pushes) {
      Pushed& pushed = by_variable[push.variable];
      Part part{worker, ticket, push.address};
      if (push.kind == wire::PushKind::gradient) {
        part.weight = static_cast<float>(static_cast<double>(commit.samples) /
                                         static_cast<double>(update.result.samples));
        pushed.gradients.push_back(part);
      } else if (push.kind == wire::PushKind::add) {
        pushed.added.push_back(part);
      } else if (!pushed.assigned) {
        pushed.assigned = part;
      }
    }
  }

  for (auto& [id, pushed] : by_variable) {
    if (pushed.assigned) {  // What others add lands on top of the assigned values.
      pushed.added.insert(pushed.added.begin(), *pushed.assigned);
      add_change(update, id, wire::PushKind::assign, std::move(pushed.added));
    } else if (!pushed.added.empty()) {
      add_change(update, id, wire::PushKind::add, std::move(pushed.added));
    } else {
      add_change(update, id, wire::PushKind::gradient, std::move(pushed.gradients));
    }
  }
}

void Updater::add_change(Update& update, wire::VariableId id, wire::PushKind kind,
                         std::vector<Part> parts) {
  Variable& variable = variables_.at(id);
  if (variable.shard.layout().pieces() == 0) wire::malformed();
  Change change{&variable.shard, kernels::AddRule{}, kind == wire::PushKind::gradient, kNoLimit};
  if (kind == wire::PushKind::assign) change.rule = kernels::AssignRule{};
  if (change.is_gradient) {
    const store::Tuning& tuning = variable.tuning;
    change.rule = store::rule_for(tuning, ++variable.updates, update.result.number);
    if (tuning.clip_value > 0) change.limit = static_cast<float>(tuning.clip_value);
  }
  update.changes.push_back(change);
  update.inputs.push_back({id, variable.shard.layout(), std::move(parts)});
}

void Updater::measure(Update& update) {
  update.measured.step = update.result.number;
  for (const Input& input : update.inputs) {
    update.measured.shards.push_back({input.variable, std::vector<double>(input.layout.blocks())});
  }
  const auto measure_piece = [&update](std::size_t input, std::uint64_t piece, auto sources) {
    const Change& change = update.changes[input];
    if (!change.is_gradient) return;
    const store::ShardLayout& layout = change.shard->layout();
    const store::Range range = layout.piece(piece);
    for (std::uint64_t at = range.begin; at < range.end; at += layout.block()) {
      update.measured.shards[input].squares[(at - layout.range().begin) / layout.block()] =
          kernels::squared_norm(sources, at - range.begin,
                                std::min(layout.block(), range.end - at));
    }
  };
  sweeper_.start({std::move(update.inputs), measure_piece, [this, &update](auto inputs) {
                    update.inputs = std::move(inputs);
                    context_.port.send(context_.roster.coordinator(),
                                       wire::Directive(std::move(update.measured)));
                  }});
}

void Updater::apply(Update& update, float scale) {
  const auto update_piece = [this, &update, scale](std::size_t input, std::uint64_t piece,
                                                   auto sources) {
    const Change& change = update.changes[input];
    change.shard->update(piece, change.rule,
                         {sources, change.is_gradient ? scale : 1, change.limit}, context_.crew);
  };
  sweeper_.start({std::move(update.inputs), update_piece,
                  [this, &update](const auto& /*inputs*/) { finish(update); }});
}

void Updater::finish(Update& update) {
  for (const wire::WorkerIndex worker : update.workers) {
    context_.reply(worker, commits_[worker]->ticket, wire::Applied{update.result});
    commits_[worker].reset();
  }
  const std::uint64_t step = update.result.number;
  open_.erase(step);
}

}  // namespace shardwell::server
