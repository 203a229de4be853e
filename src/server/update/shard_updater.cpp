#include "server/update/shard_updater.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "store/optimizers.h"
#include "store/table/row_merger.h"
#include "wire/archive.h"

namespace shardwell::server {
namespace {

// Async updates overlap, so that a ps takes from several workers' links at once. Sync updates never
// do: a worker that has seen its step applied relies on the values holding still.
constexpr std::size_t kOpenAsyncUpdates = 8;

constexpr double kNormEpsilon = 1e-6;  // As in torch.nn.utils.clip_grad_norm_.

/// All that a step's workers pushed to one variable, in worker order.
struct PushesByKind {
  std::vector<DensePush> assigned;
  std::vector<DensePush> added;
  std::vector<DensePush> gradients;
};

store::UpdateOp plain_change(wire::PushKind kind) {
  if (kind == wire::PushKind::assign) return {kernels::AssignRule{}};
  return {kernels::AddRule{}};
}

float share_of(const wire::Commit& commit, const StepResult& step) {
  return static_cast<float>(static_cast<double>(commit.samples) /
                            static_cast<double>(step.samples));
}

}  // namespace

ShardUpdater::ShardUpdater(const wire::JobContext& context, ServedVariables& variables,
                           DenseAggregator& dense, SparseAggregator& sparse, NcclAggregator* nccl,
                           ShardCheckpointer& checkpointer, const LostWorkers& lost)
    : context_(context),
      variables_(variables),
      dense_(dense),
      sparse_(sparse),
      nccl_(nccl),
      checkpointer_(checkpointer),
      lost_(lost),
      commits_(context.roster.workers().size()) {}

void ShardUpdater::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                           wire::Commit commit) {
  if (has_commit_of(worker)) wire::malformed();
  if (worker >= commits_.size()) commits_.resize(worker + 1);
  commits_[worker] = Committed{request_id, std::move(commit)};
}

std::optional<std::uint64_t> ShardUpdater::open_step_of(wire::WorkerIndex worker) const {
  for (const auto& [step, update] : open_) {
    if (std::ranges::count(update.workers, worker) > 0) return step;
  }
  for (const auto& waiting : orders_) {
    const auto* const order = std::get_if<wire::StepOrder>(&waiting);
    if (order != nullptr && std::ranges::count(order->workers, worker) > 0) return order->step;
  }
  return std::nullopt;
}

void ShardUpdater::lose(wire::WorkerIndex worker) {
  if (has_commit_of(worker)) commits_[worker].reset();
  for (auto& [step, update] : open_) {
    if (std::erase(update.workers, worker) > 0) report_loss(step, worker);
  }
}

void ShardUpdater::report_loss(std::uint64_t step, wire::WorkerIndex worker) const {
  context_.port.notice(fmt::format("step {} goes on without all that {} pushed to {}", step,
                                   context_.roster.describe_worker(worker),
                                   context_.roster.describe(context_.self)));
}

void ShardUpdater::receive(const wire::GlobalNorm& norm) {
  StepUpdate& update = open_.at(norm.step);
  update.result.gradient_norm = norm.value;
  const double scale = update.clip_norm / (norm.value + kNormEpsilon);
  apply(update, static_cast<float>(std::min(1.0, scale)));
}

bool ShardUpdater::advance() {
  const std::size_t most_async = nccl_ != nullptr ? commits_.size() : kOpenAsyncUpdates;
  const std::size_t most_open = context_.settings.mode == Mode::sync ? 1 : most_async;
  if (orders_.empty() || open_.size() >= most_open || checkpointer_.holds_shards()) return false;
  if (auto* const order = std::get_if<wire::StepOrder>(&orders_.front())) {
    const auto arrived = [this](wire::WorkerIndex worker) {
      return has_commit_of(worker) || lost_.contains(worker);
    };
    if (!std::ranges::all_of(order->workers, arrived)) return false;
    begin(std::move(*order));
  } else {
    if (!open_.empty() || checkpointer_.is_busy()) return false;
    checkpointer_.save(std::get<wire::SaveShards>(orders_.front()));
  }
  orders_.pop_front();
  return true;
}

void ShardUpdater::begin(wire::StepOrder order) {
  StepUpdate& update = open_[order.step];
  update.workers = std::move(order.workers);
  std::erase_if(update.workers, [&](wire::WorkerIndex worker) {
    if (lost_.contains(worker)) report_loss(order.step, worker);
    return lost_.contains(worker);
  });
  update.result.workers = static_cast<int>(update.workers.size());
  update.clip_norm = order.clip_norm;
  update.result.number = order.step;
  update.result.accepted = order.fault.empty();
  update.result.reason = std::move(order.fault);
  update.result.wants_checkpoint = order.wants_checkpoint;
  update.result.should_stop = order.should_stop;

  // Highest worker first, so that the lowest worker's rate wins.
  for (auto worker = update.workers.rbegin(); worker != update.workers.rend(); ++worker) {
    const wire::Commit& commit = commits_[*worker]->commit;
    update.result.samples += commit.samples;
    for (const wire::RateChange& rate : commit.rates) {
      store::set_learning_rate(variables_.at(rate.variable).config.optimizer, rate.lr);
    }
  }

  if (!update.result.accepted) return finish(update);
  plan(update);
  plan_rows(update);
  if (update.clip_norm > 0) return measure(update);
  apply(update, 1);
}

void ShardUpdater::plan(StepUpdate& update) {
  std::map<wire::VariableId, PushesByKind> by_variable;
  for (const wire::WorkerIndex worker : update.workers) {
    const auto& [request_id, commit] = *commits_[worker];
    for (const wire::Push& push : commit.pushes) {
      PushesByKind& pushed = by_variable[push.variable];
      const bool is_gradient = push.kind == wire::PushKind::gradient;
      (is_gradient                        ? pushed.gradients
       : push.kind == wire::PushKind::add ? pushed.added
                                          : pushed.assigned)
          .push_back({worker, request_id, push.address,
                      is_gradient ? share_of(commit, update.result) : 1, push.format, push.replica,
                      push.kind});
    }
  }

  for (auto& [id, pushed] : by_variable) {
    auto& [assigned, added, gradients] = pushed;
    DenseInput& input = update.inputs.emplace_back(DenseInput{id, variables_.at(id).layout(), {}});
    if (input.layout.chunks() == 0 && nccl_ == nullptr) wire::malformed();
    input.is_gradient = assigned.empty() && added.empty();
    if (input.is_gradient) {
      input.change = next_gradient_change(id, update);
      input.parts = std::move(gradients);
      continue;
    }
    input.change = plain_change(assigned.empty() ? wire::PushKind::add : wire::PushKind::assign);
    input.parts = std::move(added);
    input.ignored = std::move(gradients);
    if (assigned.empty()) continue;
    input.parts.insert(input.parts.begin(), assigned.front());  // What others add lands on top.
    input.ignored.insert(input.ignored.end(), assigned.begin() + 1, assigned.end());
  }
}

// Every ps hears of every push to a table, so that all count the same updates.
void ShardUpdater::plan_rows(StepUpdate& update) {
  std::map<wire::VariableId, std::vector<SparsePush>> by_variable;
  for (const wire::WorkerIndex worker : update.workers) {
    const auto& [request_id, commit] = *commits_[worker];
    for (const wire::RowPush& push : commit.row_pushes) {
      const float weight =
          push.kind == wire::PushKind::gradient ? share_of(commit, update.result) : 1;
      by_variable[push.variable].push_back({worker, request_id, push, weight});
    }
  }
  for (auto& [id, parts] : by_variable) {
    const bool has_gradients = std::ranges::any_of(
        parts, [](const SparsePush& part) { return part.push.kind == wire::PushKind::gradient; });
    const store::UpdateOp change =
        has_gradients ? next_gradient_change(id, update) : store::UpdateOp{};
    std::erase_if(parts, [](const SparsePush& part) { return part.push.share == 0; });
    if (parts.empty()) continue;
    update.row_changes.push_back(change);
    update.row_inputs.push_back({id, variables_.at(id).table().width(), std::move(parts)});
  }
}

store::UpdateOp ShardUpdater::next_gradient_change(wire::VariableId id, const StepUpdate& update) {
  ServedVariable& variable = variables_.at(id);
  store::UpdateOp change{
      store::rule_for(variable.config, ++variable.updates, update.result.number)};
  if (variable.config.clip_value > 0) change.limit = static_cast<float>(variable.config.clip_value);
  return change;
}

void ShardUpdater::measure(StepUpdate& update) {
  update.measured.step = update.result.number;
  for (const DenseInput& input : update.inputs) {
    update.measured.shards.push_back({input.variable, std::vector<double>(input.layout.blocks())});
  }
  const auto measure_chunk = [&update](std::size_t input, std::uint64_t chunk, auto sources) {
    if (!update.inputs[input].is_gradient) return;
    const store::ShardLayout& layout = update.inputs[input].layout;
    const store::ElementRange range = layout.chunk(chunk);
    for (std::uint64_t at = range.begin; at < range.end; at += layout.block()) {
      update.measured.shards[input].squares[(at - layout.range().begin) / layout.block()] =
          kernels::squared_norm(sources, at - range.begin,
                                std::min(layout.block(), range.end - at));
    }
  };
  for (const SparseInput& input : update.row_inputs) {
    update.measured.shards.push_back({input.variable, std::vector<double>(store::kNormBins)});
  }
  const auto measure_rows = [this, &update](std::size_t input, wire::PushKind kind, auto lists) {
    if (kind != wire::PushKind::gradient) return;
    const std::size_t width = update.row_inputs[input].width;
    store::add_squared_norms(merger_.merge(lists, width, store::Merge::sum), width,
                             update.measured.shards[update.inputs.size() + input].squares);
  };
  aggregation(update, measure_chunk, measure_rows, &ShardUpdater::report_norms);
}

void ShardUpdater::apply(StepUpdate& update, float scale) {
  for (DenseInput& input : update.inputs) {
    input.change.scale = input.is_gradient ? scale : 1;
    input.was_measured = update.clip_norm > 0;
  }
  for (store::UpdateOp& change : update.row_changes) change.scale = scale;
  const auto update_chunk = [this, &update](std::size_t input, std::uint64_t chunk, auto sources) {
    store::DenseShard& shard = variables_[update.inputs[input].variable].dense();
    shard.update(chunk, sources, update.inputs[input].change, context_.threads);
  };
  const auto update_rows = [this, &update](std::size_t input, wire::PushKind kind, auto lists) {
    const bool is_gradient = kind == wire::PushKind::gradient;
    store::TableShard& shard = variables_[update.row_inputs[input].variable].table();
    shard.update(lists, is_gradient ? update.row_changes[input] : plain_change(kind),
                 context_.threads);
  };
  aggregation(update, update_chunk, update_rows, &ShardUpdater::finish);
}

void ShardUpdater::aggregation(StepUpdate& update, DenseAggregation::Use use,
                               SparseAggregation::Use use_rows,
                               void (ShardUpdater::*then)(StepUpdate&)) {
  const auto done = [this, &update, then] {
    if (--update.aggregations == 0) (this->*then)(update);
  };
  update.aggregations = update.row_inputs.empty() ? 1 : 2;
  if (!update.row_inputs.empty()) sparse_.start({update.row_inputs, std::move(use_rows), done});
  if (nccl_ != nullptr && !update.inputs.empty()) {
    nccl_->start(update.result.number,
                 {update.workers, update.inputs, update.measured.shards, done});
  } else {
    dense_.start({update.inputs, std::move(use), done});
  }
}

void ShardUpdater::report_norms(StepUpdate& update) {
  context_.port.send(context_.roster.coordinator(),
                     wire::ControlMessage(std::exchange(update.measured, {})));
}

void ShardUpdater::finish(StepUpdate& update) {
  for (ServedVariable& variable : variables_) {
    if (auto* table = std::get_if<store::TableShard>(&variable.shard)) table->end_step();
  }
  for (const wire::WorkerIndex worker : update.workers) {
    context_.reply(worker, commits_[worker]->request_id, wire::StepApplied{update.result});
    commits_[worker].reset();
  }
  const std::uint64_t step = update.result.number;
  open_.erase(step);
}

}  // namespace shardwell::server
