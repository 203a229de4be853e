#include "server/update/step_update.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "wire/archive.h"
#include "wire/row_layout.h"

namespace shardwell::server {
namespace {

constexpr double kNormEpsilon = 1e-6;  // As in torch.nn.utils.clip_grad_norm_.

/// The learning rates that a step sets. The lowest worker's wins.
std::map<wire::VariableId, double> rates_of(const StepCommits& commits) {
  std::map<wire::VariableId, double> rates;
  for (const auto& each : commits) {
    for (const auto& [id, lr] : each->commit.rates) rates.try_emplace(id, lr);
  }
  return rates;
}

bool reads_mean_of(const wire::Commit& commit, wire::VariableId tensor) {
  return commit.reads && std::ranges::binary_search(*commit.reads, tensor);
}

}  // namespace

StepUpdate::StepUpdate(const Services& services, wire::AttemptId attempt, StepCommits commits,
                       bool is_rejected)
    : services_(services),
      attempt_(attempt),
      commits_(std::move(commits)),
      workers_(commits_.size()) {
  std::ranges::transform(commits_, workers_.begin(), [](const auto& each) { return each->worker; });
  if (!is_rejected) plan_ = plan_step(services.context, services.variables, commits_);
}

template <class Use>
bool StepUpdate::visit_next_chunks(Use use, std::uint64_t enough) {
  if (services_.nccl != nullptr || next_input_ == plan_.dense.size()) return false;
  for (std::uint64_t elements = 0; elements < enough && next_input_ < plan_.dense.size();) {
    const DenseInput& input = plan_.dense[next_input_];
    const store::ElementRange range = input.layout.chunk(next_chunk_);
    sources_.clear();
    if (next_input_ < sums_.size() && sums_[next_input_]) {
      sources_.push_back(sums_[next_input_]->chunk(next_chunk_));
    } else {
      for (const DensePush& part : input.parts)
        sources_.push_back({part.mapped + (range.begin - input.layout.range().begin), part.weight});
    }
    use(next_input_, next_chunk_, std::span<const kernels::Source>(sources_));
    elements += range.size();
    if (++next_chunk_ < input.layout.chunks()) continue;
    ++next_input_;
    next_chunk_ = 0;
  }
  return true;
}

template <class Predicate>
void StepUpdate::aggregate_rows(Predicate is_wanted, SparseAggregation::Use use) {
  std::vector<const SparseInput*> inputs;
  for (const SparseInput& input : plan_.sparse) {
    if (!input.parts.empty() && is_wanted(input)) inputs.push_back(&input);
  }
  if (inputs.empty()) return;
  ++aggregations_;
  services_.sparse.start({std::move(inputs), std::move(use), [this](bool is_whole) {
                            --aggregations_;
                            lacks_rows_ |= !is_whole;
                          }});
}

void StepUpdate::aggregate_on_gpu(std::span<wire::BlockNorms> norms) {
  if (services_.nccl == nullptr || plan_.dense.empty()) return;
  ++aggregations_;
  NcclAggregation aggregation{workers_, plan_.dense, norms, only_reads_,
                              [this] { --aggregations_; }};
  aggregation.may_be_vetoed = awaits_verdict_;
  for (const auto& each : commits_) {
    if (services_.context.roster.workers()[each->worker] == services_.context.self)
      aggregation.own_vetoes = each->commit.vetoes;
  }
  services_.nccl->start(attempt_, std::move(aggregation));
}

// ---- Preparing ----

void StepUpdate::prepare(bool measures_norm, bool only_reads) {
  only_reads_ = only_reads;
  phase_ = Phase::reducing;
  if (measures_norm) {
    services_.dense.expect_norms();
    for (const DenseInput& input : plan_.dense)
      norms_.push_back({input.variable, std::vector<double>(input.layout.blocks())});
    for (const SparseInput& input : plan_.sparse)
      norms_.push_back({input.variable, std::vector<double>(store::kNormBins)});
    aggregate_on_gpu(norms_);
  }
  aggregate_rows([&](const SparseInput& input) { return measures_norm || !input.is_mapped(); },
                 std::bind_front(&StepUpdate::prepare_rows, this));
  for (const SparseInput& input : plan_.sparse) {
    for (const SparsePush& part : input.parts)
      pending_bytes_ += wire::RowLayout{part.push.share, input.width}.bytes();
  }
  if (services_.nccl != nullptr) return;

  const auto rates = rates_of(commits_);
  sums_.resize(plan_.dense.size());
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    const DenseInput& input = plan_.dense[i];
    if (input.is_mapped()) continue;
    const auto rate = rates.find(input.variable);
    sums_[i] = services_.dense.take_or_start(
        input, rate != rates.end() ? std::optional(rate->second) : std::nullopt);
    pending_bytes_ += input.layout.range().size() * sizeof(float);
  }
}

void StepUpdate::prepare_rows(const SparseInput& input, wire::PushKind kind,
                              std::span<const store::SparseRows> lists) {
  store::SparseRows merged;
  if (input.is_mapped()) {
    merged = services_.merger.merge(lists, input.width, wire::merge_for(kind));
  } else {
    rows_.push_back(
        {&input, kind, services_.merger.merge_to_keep(lists, input.width, wire::merge_for(kind))});
    store::OwnedRows& kept = rows_.back().rows;
    services_.variables[input.variable].table().prepare(kept.keys, kept.notes);
    merged = kept.view();
  }
  if (norms_.empty() || kind != wire::PushKind::gradient) return;
  const auto place = plan_.dense.size() + static_cast<std::size_t>(&input - plan_.sparse.data());
  store::add_squared_norms(merged, input.width, norms_[place].squares);
}

bool StepUpdate::is_reduced() {
  while (next_input_ < sums_.size() && (!sums_[next_input_] || sums_[next_input_]->is_complete()))
    ++next_input_;
  return next_input_ == sums_.size() && aggregations_ == 0 && !lacks_rows_;
}

// A worker must not hear that a preview is right before its neighbour has stored it.
void StepUpdate::request_receipts() {
  std::set<wire::WorkerIndex> holders;
  for (const auto& sum : sums_) {
    if (!sum) continue;
    for (const auto& [worker, holder] : sum->readers()) {
      if (holder->worker != worker) holders.insert(holder->worker);
    }
  }
  for (const wire::WorkerIndex holder : holders)
    services_.context.reply(holder, wire::kNoRequest, wire::ReceiptRequest{attempt_});
  receipts_awaited_ = holders.size();
}

void StepUpdate::measure(std::size_t input, std::uint64_t chunk,
                         std::span<const kernels::Source> sources) {
  if (!plan_.dense[input].is_gradient) return;
  if (!sums_[input] || sums_[input]->squares().empty()) {
    measure_blocks(plan_.dense[input].layout, chunk, sources, norms_[input].squares);
  } else if (chunk == 0) {
    norms_[input].squares = sums_[input]->squares();
  }
}

void StepUpdate::report_prepared() {
  const auto scale = static_cast<double>(plan_.scale);
  for (wire::BlockNorms& blocks : norms_) {
    for (double& square : blocks.squares) square *= scale * scale;
  }
  services_.context.port.send(
      services_.context.roster.coordinator(),
      wire::ControlMessage(wire::StepPrepared{attempt_, std::move(norms_)}));
  phase_ = Phase::prepared;
}

void StepUpdate::discard() {
  phase_ = Phase::discarded;
  sums_.clear();
}

// ---- Applying ----

void StepUpdate::apply(wire::StepOrder order) {
  next_input_ = 0;
  result_ = {.number = order.step,
             .accepted = order.fault.empty(),
             .reason = std::move(order.fault),
             .samples = samples_of(commits_),
             .gradient_norm = order.gradient_norm,
             .wants_checkpoint = order.wants_checkpoint,
             .should_stop = order.should_stop,
             .workers = static_cast<int>(workers_.size())};
  only_reads_ = order.only_reads;
  awaits_verdict_ = order.awaits_verdict;
  phase_ = only_reads_ ? Phase::reading : Phase::applying;
  variable_norms_ = std::move(order.norms);
  if (only_reads_) return;

  for (const auto& [id, lr] : rates_of(commits_))
    store::set_learning_rate(services_.variables.at(id).config.optimizer, lr);

  const bool clips = order.clip_norm > 0;
  for (DenseInput& input : plan_.dense) input.was_measured = clips;
  const double clipping =
      clips ? std::min(1.0, order.clip_norm / (order.gradient_norm + kNormEpsilon)) : 1;
  choose_changes(plan_.scale * static_cast<float>(clipping));
  aggregate_on_gpu({});
  aggregate_rows(std::mem_fn(&SparseInput::is_mapped),
                 std::bind_front(&StepUpdate::update_rows, this));
}

void StepUpdate::judge(std::string fault) {
  awaits_verdict_ = false;
  if (fault.empty()) return;
  result_.accepted = false;
  result_.reason = std::move(fault);
  for (const DenseInput& input : plan_.dense) {
    if (input.is_gradient) --services_.variables[input.variable].updates;
  }
}

void StepUpdate::choose_changes(float scale) {
  const auto next_gradient_op = [&](wire::VariableId id) {
    ServedVariable& variable = services_.variables[id];
    store::UpdateOp op = store::gradient_op(variable.config, ++variable.updates, result_.number);
    op.scale = scale;
    return op;
  };
  was_predictable_ = scale == 1;
  for (std::size_t i = 0; i < plan_.dense.size(); ++i) {
    DenseInput& input = plan_.dense[i];
    ServedVariable& variable = services_.variables[input.variable];
    if (i < sums_.size() && sums_[i]) {
      if (scale == 1 &&
          sums_[i]->has_previewed({variable.config, result_.number, variable.revision}))
        confirmed_.push_back(sums_[i].get());
    } else if (services_.nccl == nullptr && !input.is_mapped()) {
      wire::malformed();
    }
    ++variable.revision;
    input.change = input.is_gradient ? next_gradient_op(input.variable)
                                     : plain_op(input.parts.front().push.kind);
  }
  for (SparseInput& input : plan_.sparse) {
    if (input.has_gradients) input.change = next_gradient_op(input.variable);
  }
}

void StepUpdate::update_rows(const SparseInput& input, wire::PushKind kind,
                             std::span<const store::SparseRows> lists) {
  store::TableShard& table = services_.variables[input.variable].table();
  if (kind == wire::PushKind::erase) {
    for (const store::SparseRows& list : lists) table.erase(list.keys);
    return;
  }
  store::UpdateOp change = kind == wire::PushKind::gradient ? input.change : plain_op(kind);
  change.step = result_.number;
  table.update(lists, change, services_.context.threads);
}

bool StepUpdate::apply_some() {
  if (!rows_.empty()) {
    const auto& [input, kind, rows] = rows_.front();
    update_rows(*input, kind, std::array{rows.view()});
    rows_.pop_front();
    return true;
  }
  return visit_next_chunks([this](std::size_t i, std::uint64_t chunk, auto sources) {
    const DenseInput& input = plan_.dense[i];
    services_.variables[input.variable].dense().update(chunk, sources, input.change,
                                                       services_.context.threads);
    dense_bytes_ += input.layout.chunk(chunk).size() * sizeof(float) * input.parts.size();
  });
}

std::vector<wire::ConfirmedPreview> StepUpdate::confirmed_for(wire::WorkerIndex worker) const {
  std::vector<wire::ConfirmedPreview> previews;
  for (const PendingSum* const sum : confirmed_) {
    const auto readers = sum->readers();
    const auto reader = std::ranges::lower_bound(readers, worker, {}, &PendingSum::Reader::worker);
    if (reader == readers.end() || reader->worker != worker) continue;
    const DensePush& holder = *reader->holder;
    previews.push_back({holder.push.variable, holder.worker, holder.push.replica,
                        services_.variables[holder.push.variable].revision});
  }
  return previews;
}

// ---- Reading ----

bool StepUpdate::send_means() {
  const wire::JobContext& context = services_.context;
  if (context.port.backlog() >= context.settings.reply_budget()) return false;
  if (mean_chunk_.size() > 0 && next_reader_ < commits_.size()) {
    const auto& [worker, request_id, commit] = *commits_[next_reader_++];
    if (reads_mean_of(commit, mean_chunk_.variable) && !services_.lost.contains(worker))
      context.reply(worker, request_id, mean_chunk_);
    return true;
  }
  const auto average = [this](std::size_t i, std::uint64_t chunk, auto sources) {
    const store::ElementRange range = plan_.dense[i].layout.chunk(chunk);
    const auto reads = [id = plan_.dense[i].variable](const auto& each) {
      return reads_mean_of(each->commit, id);
    };
    mean_.resize(plan_.dense[i].is_gradient && std::ranges::any_of(commits_, reads) ? range.size()
                                                                                    : 0);
    kernels::sum(sources, mean_);
    mean_chunk_ = {plan_.dense[i].variable, range.begin, std::span<const float>(mean_)};
    next_reader_ = 0;
  };
  if (visit_next_chunks(average, 1)) return true;

  for (std::size_t i = 0; i < sums_.size(); ++i) {
    if (sums_[i]) services_.dense.put_back(plan_.dense[i].variable, std::move(sums_[i]));
  }
  phase_ = Phase::done;
  return true;
}

bool StepUpdate::advance() {
  switch (phase_) {
    case Phase::reducing:
      if (!is_reduced()) return false;
      request_receipts();
      next_input_ = 0;
      phase_ = Phase::measuring;
      [[fallthrough]];
    case Phase::measuring:
      if (!norms_.empty() && visit_next_chunks(std::bind_front(&StepUpdate::measure, this)))
        return true;
      if (receipts_awaited_ > 0) return false;
      report_prepared();
      return true;
    case Phase::applying:
      if (apply_some()) return true;
      phase_ = Phase::done;
      return true;
    case Phase::reading:
      return send_means();
    default:
      return false;
  }
}

}  // namespace shardwell::server
