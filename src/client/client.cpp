#include "client/client.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "client/operations/pull.h"
#include "store/optimizers.h"

namespace shardwell::client {

constexpr device::Space kPinned = device::Space::pinned_host;

std::shared_ptr<Operation> Client::keeping(std::shared_ptr<Operation> operation,
                                           std::shared_ptr<const void> kept) {
  operation->kept_ = std::move(kept);
  return operation;
}

std::shared_ptr<DeclareOperation> Client::declare(store::VariableSpec spec,
                                                  std::span<const float> values,
                                                  std::uint64_t initial_rows) {
  const bool identifies_run =
      state_.context.settings.is_unnamed && declared_names_.insert(spec.name).second;
  return submit<DeclareOperation>(
      variables_, wire::DeclareVariable{std::move(spec), identifies_run, initial_rows}, values);
}

std::shared_ptr<FindOperation> Client::find(std::string name) {
  store::check_name(name);
  return submit<FindOperation>(variables_, std::move(name));
}

std::shared_ptr<Operation> Client::pull(DeclaredVariable& variable, Buffer<float> values,
                                        bool is_exact) {
  check_size(variable, values.size());
  if (values.cuda_stream()) check_reach(values.data(), values.size());
  if (state_.context.settings.shards_on_gpu) return pull_from_gpus(variable, values);
  variable.was_pulled |= !is_exact || !state_.context.settings.compresses();
  const kernels::Format format = wire::format_of(
      is_exact || !variable.has_optimizer ? Compression() : state_.context.settings.compression);
  if (!values.cuda_stream()) return submit<PullOperation>(variable, values.span(), format);
  const device::Memory pinned =
      state_.context.gpu->allocate(values.size() * sizeof(float), kPinned);
  return upload(
      submit<PullOperation>(variable, std::span(device::as<float>(pinned), values.size()), format),
      pinned, values);
}

std::optional<std::span<const float>> Client::values_in_place(DeclaredVariable& variable) {
  if (!state_.holds_steps() || state_.context.settings.shards_on_gpu) return std::nullopt;
  if (!variable.shard_view) variable.shard_view.emplace(state_.context, variable);
  if (!variable.shard_view->exists()) return std::nullopt;
  state_.count_read(variable);
  return variable.shard_view->read();
}

std::shared_ptr<OptimizerStateOperation> Client::swap_state(const DeclaredVariable& variable,
                                                            const OptimizerState* replacement) {
  for (std::size_t k = 0; replacement != nullptr && k < replacement->slots.size(); ++k) {
    check_size(variable, replacement->slots[k].size());
    if (!std::isfinite(kernels::largest_magnitude(replacement->slots[k])))
      refuse(fmt::format("gave \"{}\" optimizer state that is not finite", variable.name));
  }
  return submit<OptimizerStateOperation>(variable, replacement);
}

void Client::open_step(std::uint64_t samples) {
  constexpr std::uint64_t kMostSamples = std::uint64_t{1} << 40U;  // Catches a negative count.
  if (step_) refuse("opened a step while another is open. Commit or destroy that one first");
  if (samples > kMostSamples) refuse(fmt::format("opened a step of {} samples", samples));
  step_.emplace().samples = samples;
  if (samples > 0 && state_.context.streams_gradients())
    step_->offers = std::make_shared<OfferQueue>(samples, state_.context.settings.bucket_bytes(),
                                                 state_.gradient_bytes_beside_rows);
}

std::shared_ptr<Operation> Client::push(DeclaredVariable& variable, wire::PushKind kind,
                                        TypedBuffer values) {
  check_size(variable, values.size);
  if (values.stream) check_reach(values.data, values.size);
  if (state_.context.settings.shards_on_gpu) return push_to_gpus(variable, kind, values);
  device::Memory pinned;
  if (values.stream)
    pinned = download(values, state_.context.gpu->allocate(values.bytes(), kPinned));
  return keeping(submit<StageOperation>(stage(variable, kind), values, step_->offers),
                 std::move(pinned));
}

std::pair<Buffer<float>, std::shared_ptr<Operation>> Client::lend_gradient(
    DeclaredVariable& variable, std::optional<CudaStream> stream) {
  if (stream || state_.context.settings.shards_on_gpu) return {lend(variable, stream), nullptr};
  check_not_pushed(variable);
  const auto staged = stage(variable, wire::PushKind::gradient);
  staged->lend();
  return {staged->values(),
          staged->is_being_sent() ? submit<AwaitSendsOperation>(staged) : nullptr};
}

std::pair<std::span<const float>, std::shared_ptr<Operation>> Client::pushed(
    const DeclaredVariable& variable) {
  const auto staged = step_->pushes.find(variable.id);
  if (staged == step_->pushes.end() || !staged->second->has_values()) return {};
  return {staged->second->values(),
          staged->second->is_being_copied() ? submit<FlushOperation>(Ordering::local) : nullptr};
}

// Only this call offers a gradient on a GPU. A program that does not make it may be running NCCL
// collectives of its own, which ours must not come between.
void Client::mark_ready(const DeclaredVariable& variable) {
  for (const bool is_on_gpu : {false, true}) {
    if (const auto loan = step_->loans.find({variable.id, is_on_gpu}); loan != step_->loans.end())
      push_loan(loan->second);
  }
  if (const auto on_host = step_->pushes.find(variable.id); on_host != step_->pushes.end()) {
    on_host->second->end_loan();
    if (step_->offers) step_->offers->add(on_host->second);
  } else if (const auto on_gpu = step_->gpu_pushes.find(variable.id);
             on_gpu != step_->gpu_pushes.end()) {
    if (step_->offers) step_->offers->add(on_gpu->second);
  } else {
    refuse(fmt::format("marked the gradient of \"{}\" as ready, but this step has none",
                       variable.name));
  }
}

void Client::check_not_pushed(const DeclaredVariable& variable) const {
  const auto on_host = step_->pushes.find(variable.id);
  const auto on_gpu = step_->gpu_pushes.find(variable.id);
  if ((on_host != step_->pushes.end() && on_host->second->has_values() &&
       !on_host->second->is_lent()) ||
      (on_gpu != step_->gpu_pushes.end() && on_gpu->second->has_values())) {
    refuse(fmt::format("asked for the gradient buffer of \"{}\" after a push to it in this step",
                       variable.name));
  }
}

std::shared_ptr<StagedTensor> Client::stage(DeclaredVariable& variable, wire::PushKind kind) {
  return stage(step_->pushes, variable, kind,
               [&] { return std::make_shared<StagedTensor>(state_.context.port, variable, kind); });
}

void Client::check_kind(const DeclaredVariable& variable, wire::PushKind kind,
                        wire::PushKind earlier) const {
  if (kind == wire::PushKind::gradient && !variable.has_optimizer) {
    refuse(
        fmt::format("pushed a gradient to \"{}\", which has no optimizer. Declare it with one, "
                    "or use assign or add",
                    variable.name));
  }
  if (kind == wire::PushKind::add && variable.has_optimizer) {
    refuse(fmt::format("added to \"{}\", which has an optimizer. Push a gradient, or use assign",
                       variable.name));
  }
  if (kind != earlier)
    refuse(
        fmt::format("both {} and updated \"{}\" in one step",
                    std::max(kind, earlier) == wire::PushKind::erase ? "erased from" : "assigned",
                    variable.name));
}

void Client::set_learning_rate(const DeclaredVariable* variable, double lr) {
  store::check_learning_rate(lr);
  if (variable == nullptr) {
    for (const auto& [id, each] : variables_) {
      if (each.has_optimizer) step_->rates[id] = lr;
    }
  } else if (variable->has_optimizer) {
    step_->rates[variable->id] = lr;
  } else {
    refuse(fmt::format("set the learning rate of \"{}\", which has no optimizer", variable->name));
  }
}

void Client::clip_norm(double norm) {
  if (!std::isfinite(norm) || norm < 0) refuse(fmt::format("clipped a step to a norm of {}", norm));
  step_->clip_norm = norm;
}

void Client::scale_gradients(double factor) {
  if (std::isnan(factor) || factor < 0 || factor > 1)
    refuse(fmt::format("scaled a step's gradients by {}, which is not from 0 to 1", factor));
  step_->scale *= static_cast<float>(factor);
}

std::shared_ptr<MeanGradientsOperation> Client::mean_gradients(
    std::span<DeclaredVariable* const> tensors, bool reads_norms) {
  const wire::JobSettings& settings = state_.context.settings;
  if (settings.shards_on_gpu && !tensors.empty())
    refuse("asked for mean gradients that are on GPUs. Use all_reduce on your own");
  if (settings.compression.kind == Compression::Kind::top_k && !step_->pushes.empty())
    refuse("asked for mean gradients, which top-k compression does not keep");
  if (state_.gpu) finish_gpu_pushes();
  if (!step_->samples_read)
    step_->samples_read =
        std::make_shared<std::uint64_t>(std::numeric_limits<std::uint64_t>::max());
  return submit<MeanGradientsOperation>(*step_, tensors, reads_norms);
}

std::shared_ptr<CommitOperation> Client::commit() {
  try {
    if (state_.gpu) {
      state_.gpu->await_bound_memory();
      state_.gpu->end_views();
      finish_gpu_pushes();
    }
  } catch (const Error& /*of_the_gpu*/) {
    drop_step();
    throw;
  }
  last_commit_ = submit<CommitOperation>(*std::exchange(step_, std::nullopt));
  return last_commit_;
}

// A ps must be able to tell which step an offer belongs to, so the one before has to be over.
bool Client::offer_full_bucket() {
  if (!step_ || !step_->offers || !step_->offers->has_full_bucket() || is_committing() ||
      !last_withdrawal_->done())
    return false;
  step_->offers->send(state_, step_->rates);
  return true;
}

void Client::withdraw_offers() {
  if (is_streaming()) last_withdrawal_ = submit<WithdrawOffersOperation>();
  if (step_) step_->offers.reset();
}

void Client::drop_step() {
  withdraw_offers();
  std::optional<PendingStep> dropped = std::exchange(step_, std::nullopt);
  if (state_.gpu) retire(std::move(*dropped));
}

std::shared_ptr<CollectiveOperation> Client::collective(wire::Collective collective,
                                                        std::span<const std::byte> input,
                                                        std::span<std::byte> output) {
  if (const std::size_t workers = state_.context.roster.workers().size();
      collective.root >= workers && !state_.context.settings.is_elastic) {
    refuse(fmt::format("asked for a broadcast from worker {}, but there are {} workers",
                       static_cast<int>(collective.root), workers));
  }
  if (collective.kind != wire::CollectiveKind::all_gather) collective.bytes = input.size();
  if (collective.kind == wire::CollectiveKind::reduce_scatter)
    collective.block_bytes = output.size();
  if (state_.gpu) state_.gpu->end_views();
  return submit<CollectiveOperation>(collective, input, output);
}

Client::Call<wire::CheckpointReply> Client::checkpoint(std::span<const std::byte> bytes,
                                                       Saving saving) {
  if (!state_.context.settings.checkpoints)
    refuse("asked for a checkpoint, but the job has no folder. Set Options::out");
  return ask<wire::CheckpointReply>(wire::CheckpointRequest{checked_copy(bytes), saving});
}

std::string Client::checked_copy(std::span<const std::byte> remembered) const {
  if (remembered.size() > kMaxRememberedBytes) {
    refuse(fmt::format("gave {} bytes for a checkpoint, which takes {}. Keep more in a tensor",
                       remembered.size(), kMaxRememberedBytes));
  }
  return {reinterpret_cast<const char*>(remembered.data()), remembered.size()};
}

Client::Call<wire::WorkTaken> Client::take(wire::TakeWork take) {
  if (take.most == 0) refuse(fmt::format("asked the work queue \"{}\" for no work", take.queue));
  return ask<wire::WorkTaken>(std::move(take));
}

std::shared_ptr<ShardStatsOperation> Client::report(std::optional<wire::VariableId> only) {
  return submit<ShardStatsOperation>(only);
}

std::shared_ptr<Operation> Client::sit_out() {
  if (state_.gpu) state_.gpu->end_views();
  return submit<WithdrawOperation>(wire::SitOut{});
}

std::shared_ptr<Operation> Client::leave() {
  withdraw_offers();
  return submit<WithdrawOperation>(wire::Leave{});
}

bool Client::cancel(Operation& operation) {
  if (operation.started_ || operation.ordering_ != Ordering::shared) return false;
  operation.done_ = true;
  queue_.erase(operation.request_id_);
  return true;
}

bool Client::advance() {
  if (offer_full_bucket()) return true;
  bool any_ahead = false;
  bool exclusive_ahead = false;
  bool local_ahead = false;
  for (auto entry = queue_.begin(); entry != queue_.end(); ++entry) {
    Operation& operation = *entry->second;
    const bool exclusive = operation.ordering_ == Ordering::exclusive;
    const bool local = operation.ordering_ == Ordering::local;
    const bool held = exclusive ? any_ahead : local ? local_ahead : exclusive_ahead;
    any_ahead = true;
    exclusive_ahead = exclusive_ahead || exclusive;
    local_ahead = local_ahead || local;
    if (held) continue;

    bool progressed = !std::exchange(operation.started_, true);
    if (progressed) operation.start(state_);
    if (!operation.done()) progressed = operation.advance(state_) || progressed;
    if (operation.done()) {
      operation.kept_.reset();
      queue_.erase(entry);
      return true;
    }
    if (progressed) return true;
  }
  return false;
}

void Client::receive(wire::Rank from, const wire::Reply& reply) {
  const wire::PsIndex ps = state_.context.roster.ps_at(from);
  if (reply.request_id == wire::kNoRequest) return ps_requests_.receive(ps, reply.body);
  const auto entry = queue_.find(reply.request_id);
  if (entry == queue_.end() || entry->second->done()) wire::malformed();
  entry->second->receive(state_, ps, reply.body);
}

void Client::tick(wire::Duration elapsed) {
  row_buffers_.tick(elapsed);
  trim_row_buffers();
}

void Client::check_size(const DeclaredVariable& variable, std::size_t size) const {
  if (size != variable.size) {
    refuse(fmt::format("passed a buffer of {} floats for \"{}\", whose shape {} has {}", size,
                       variable.name, store::describe(variable.shape.extents()), variable.size));
  }
}

void Client::refuse(const std::string& what) const {
  throw Error(ErrorCategory::usage, state_.describe() + " " + what);
}

}  // namespace shardwell::client
