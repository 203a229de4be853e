#include "server/server.h"

#include <fmt/format.h>

#include <utility>

#include "server/optimizer_state.h"
#include "store/optimizers.h"
#include "store/overloaded.h"
#include "wire/archive.h"

namespace shardwell::server {
namespace {

/// A large part of a tensor lies within its pages as it would in the whole tensor, so that the
/// workers of this host can map the parts into one array.
wire::Region allocate_shard(wire::Port& port, const store::ShardLayout& layout) {
  const std::size_t page = store::page_bytes();
  const store::ElementRange range = layout.range();
  if (range.size() == layout.whole() || range.size() * sizeof(float) < 16 * page)
    return port.allocate(layout.bytes());
  const wire::Region region = port.allocate(layout.bytes() + page);
  const auto first =
      reinterpret_cast<std::uintptr_t>(region.data + layout.value_offset(range.begin));
  const std::size_t skipped = (range.begin * sizeof(float) - first) % page;
  return {region.data + skipped, wire::advanced(region.address, skipped)};
}

}  // namespace

Server::Server(const wire::JobContext& context, std::uint64_t default_memory_limit,
               checkpoint::AsyncDisk* disk)
    : context_(context),
      budget_(context.settings.memory_limit.value_or(default_memory_limit),
              context.memory_of_all_jobs),
      fetcher_(context, lost_),
      sparse_(context, lost_),
      nccl_(context.settings.shards_on_gpu ? std::make_unique<NcclAggregator>(context, variables_)
                                           : nullptr),
      checkpointer_(context, variables_, budget_, disk),
      updater_(context, variables_, fetcher_, sparse_, nccl_.get(), checkpointer_, lost_),
      reader_(context, variables_) {
  if (context.self == context.roster.coordinator()) coordinator_.emplace(context, disk, budget_);
}

void Server::receive(wire::Rank from, wire::Request request) {
  const wire::WorkerIndex worker = context_.roster.worker_at(from);
  const wire::RequestId request_id = request.request_id;
  std::visit(
      store::Overloaded{
          [&](wire::Commit& commit) {
            bytes_read_ += commit.bytes_read;
            if (coordinator_) coordinator_->receive(worker, request_id, commit);
            updater_.receive(worker, request_id, std::move(commit));
          },
          [&](wire::Offer& offer) { updater_.receive(worker, offer); },
          [&](wire::WithdrawOffers withdraw) { updater_.receive(worker, request_id, withdraw); },
          [&](wire::Receipt receipt) { updater_.receive(receipt); },
          [&](wire::CollectiveSlice& payload) { collective_.value().receive(worker, payload); },
          [&](wire::PushChunk& payload) { fetcher_.receive(payload); },
          [&](wire::CompressedPushChunk& payload) { fetcher_.receive(unpacked(payload)); },
          [&](wire::PushedRows& payload) { sparse_.receive(payload); },
          [&](wire::PushedBags& payload) { sparse_.receive(payload); },
          [&](wire::ReadBags& read) { reader_.receive(worker, request_id, read); },
          [&](wire::ReadChunk& read) { reader_.receive(worker, request_id, read); },
          [&](wire::ReadRows& read) { reader_.receive(worker, request_id, read); },
          [&](wire::ScanRows& scan) { reader_.receive(worker, request_id, scan); },
          [&](wire::ReadOnGpu& read) {
            if (!nccl_) wire::malformed();
            nccl_->receive({worker, request_id, read.variable, read.into});
          },
          [&](wire::BindShard& bind) {
            if (!nccl_) wire::malformed();
            ServedVariable& variable = variables_.at(bind.variable);
            if (bind.is_rounded) {
              variable.on_gpu().bind_rounded(wire::pointer_at<std::uint16_t>(bind.weights));
            } else {
              variable.on_gpu().bind(wire::pointer_at<float>(bind.weights));
              variable.address = bind.weights;
            }
            context_.reply(worker, request_id, wire::ShardBound{});
          },
          [&](wire::AccessOptimizerState& swap) {
            when_free([this, worker, request_id, swap = std::move(swap)] {
              context_.reply(worker, request_id, swap_state(variables_.at(swap.variable), swap));
            });
          },
          [&](wire::GetShardStats& report) {
            bytes_read_ += report.bytes_read;
            // Counting evicts expired rows.
            when_free([this, worker, request_id, only = report.variable] {
              context_.reply(worker, request_id, wire::ShardStatsReply{stats(only)});
            });
          },
          [&](auto& other) { coordinator().receive(worker, request_id, std::move(other)); },
      },
      request.body);
}

void Server::receive(wire::Rank from, wire::ControlMessage control) {
  const wire::PsIndex ps = context_.roster.ps_at(from);
  std::visit(store::Overloaded{
                 [&](wire::CreateVariable& message) { create(std::move(message)); },
                 [&](wire::ReconfigureVariable& message) {
                   when_free([this, message] { reconfigure(message); });
                 },
                 [&](wire::SaveShards& save) { updater_.receive(std::move(save)); },
                 [&](wire::VerifyCheckpoint& verify) { checkpointer_.verify(verify); },
                 [&](wire::LoadCheckpoint& load) { checkpointer_.load(load); },
                 [&](wire::WorkerDeparture& departure) {
                   if (ps == 0) return forget(departure.worker);
                   coordinator().evict(departure.worker, departure.reason);
                 },
                 [&](wire::SpreadCollective& spread) {
                   collective_.emplace(context_, std::move(spread), lost_);
                 },
                 [&](wire::StepOrder& order) { updater_.receive(std::move(order)); },
                 [&](wire::StepVerdict& verdict) { updater_.receive(std::move(verdict)); },
                 [&](wire::PrepareStep& prepare) { updater_.receive(std::move(prepare)); },
                 [&](wire::DiscardStep& discard) { updater_.receive(discard); },
                 [&](auto& other) { coordinator().receive(ps, std::move(other)); },
             },
             control);
}

wire::PushChunk Server::unpacked(const wire::CompressedPushChunk& payload) {
  unpacked_.resize(store::kChunkElements);
  const auto values =
      std::span(unpacked_).first(std::min<std::size_t>(payload.packed.size, unpacked_.size()));
  wire::unpack(payload.packed, values);
  return {payload.buffer, values};
}

void Server::lose(wire::WorkerIndex worker, const std::string& reason) {
  if (has_lost(worker)) return;
  if (coordinator_) {
    coordinator_->evict(worker, reason);
  } else {
    context_.port.send(context_.roster.coordinator(),
                       wire::ControlMessage(wire::WorkerDeparture{worker, reason}));
  }
  forget(worker);
}

void Server::forget(wire::WorkerIndex worker) {
  if (const auto step = updater_.step_that_needs(worker); step && !context_.settings.is_elastic) {
    throw Error(ErrorCategory::peer_lost,
                fmt::format("step {} is applied only in part, since it lacks values of {}", *step,
                            context_.roster.describe_worker(worker)));
  }
  if (!lost_.insert(worker).second) return;
  fetcher_.lose(worker);
  sparse_.lose(worker);
  updater_.lose(worker);
  if (collective_) collective_->lose(worker);
}

void Server::when_free(std::function<void()> change) {
  if (deferred_.empty() && !checkpointer_.holds_shards()) return change();
  deferred_.push_back(std::move(change));
}

void Server::tick(wire::Duration elapsed) {
  if (coordinator_) coordinator_->tick(elapsed);
  checkpointer_.tick(elapsed);
}

bool Server::advance() {
  if (!deferred_.empty() && !checkpointer_.holds_shards()) {
    for (const auto& change : std::exchange(deferred_, {})) change();
    return true;
  }
  if (coordinator_ && coordinator_->advance()) return true;
  const bool began = updater_.begin_next();
  bool worked = updater_.advance() || began;
  worked |= fetcher_.advance();
  worked |= sparse_.advance();
  if (collective_ && !collective_->is_over()) worked |= collective_->advance();
  // Steps that can begin now should share the NCCL round.
  if (nccl_ && !began) worked |= nccl_->advance();
  return reader_.advance() || worked;
}

std::optional<std::string> Server::describe_wait() const {
  if (const auto awaited = fetcher_.awaited()) {
    return fmt::format("{} waits for the values of \"{}\" from {}",
                       context_.roster.describe_ps(context_.roster.ps_at(context_.self)),
                       variables_.at(awaited->second).name,
                       context_.roster.describe_worker(awaited->first));
  }
  return coordinator_ ? coordinator_->describe_wait() : std::nullopt;
}

Coordinator& Server::coordinator() {
  if (!coordinator_) wire::malformed();
  return *coordinator_;
}

void Server::create(wire::CreateVariable create) {
  if (create.variable != variables_.size()) wire::malformed();
  store::VariableSpec& spec = create.spec;
  if (create.restored) {
    store::set_learning_rate(spec.config.optimizer, create.restored->lr);
    if (!spec.is_table) spec.init = store::SuppliedValues{};
  }
  const wire::PsIndex ps = context_.roster.ps_at(context_.self);
  const std::uint64_t seed = context_.settings.seed;
  if (spec.is_table) {
    variables_.push_back({spec.config, store::TableShard(spec, seed, budget_)});
    variables_.back().table().create_rows(create.initial_rows,
                                          store::KeyRange{}.part(ps, context_.roster.ps().size()));
  } else if (nccl_) {
    store::GpuShard shard(spec, create.placement, ps, nccl_->stream(), seed);
    const wire::Address address = wire::address_of(shard.weight(shard.layout().range().begin));
    variables_.push_back({spec.config, std::move(shard), address});
  } else {
    const store::ShardLayout layout(create.placement, ps);
    const wire::Region region = allocate_shard(context_.port, layout);
    variables_.push_back({spec.config,
                          store::DenseShard(spec, layout, region.data, seed,
                                            context_.port.host_sharing(region.address).has_value()),
                          region.address});
    budget_.charge(variables_.back().dense().bytes());
  }
  variables_.back().name = spec.name;
  variables_.back().shape = spec.shape;
  variables_.back().updates = create.restored.value_or(wire::VariableProgress{}).updates;
  fill(create);
}

// Fetches the initial values if their creator supplies them, then reports the shard to ps 0.
void Server::fill(const wire::CreateVariable& create) {
  ServedVariable& variable = variables_.back();
  const auto announce = [this, created = wire::VariableCreated{create.variable, variable.address}] {
    context_.port.send(context_.roster.coordinator(), wire::ControlMessage(created));
  };
  if (create.restored || !std::holds_alternative<store::SuppliedValues>(create.spec.init) ||
      variable.layout().chunks() == 0) {
    return announce();
  }
  const auto use = [this, &variable](std::uint64_t chunk, auto sources) {
    const store::ElementRange range = variable.layout().chunk(chunk);
    initial_bytes_ += range.size() * sizeof(float);
    if (nccl_)
      return variable.on_gpu().restore(0, range.begin, {sources.front().data, range.size()});
    variable.dense().update(chunk, sources, {kernels::AssignRule{}}, context_.threads);
  };
  // If the creator is lost, the tensor is not reported, so it stays out of the checkpoint that the
  // job restarts from.
  const auto done = [this, creator = create.creator, announce] {
    if (!has_lost(creator)) return announce();
    context_.port.send(context_.roster.coordinator(),
                       wire::Interrupt{"has lost a worker that supplied a tensor's first values"});
  };
  const DensePush values{.worker = create.creator, .declaration = create.request_id};
  fetcher_.start(std::make_shared<ShardFetch>(
      ShardFetch{{create.variable, variable.layout(), {values}}, use, done}));
}

void Server::reconfigure(const wire::ReconfigureVariable& reconfigure) {
  ServedVariable& variable = variables_.at(reconfigure.variable);
  const auto* const dense = std::get_if<store::DenseShard>(&variable.shard);
  if (dense != nullptr) budget_.release(dense->bytes());
  std::visit([&](auto& shard) { shard.reconfigure(reconfigure.config); }, variable.shard);
  if (dense != nullptr) budget_.charge(dense->bytes());
  variable.config = reconfigure.config;
  ++variable.revision;
  context_.port.send(context_.roster.coordinator(), wire::ControlMessage(wire::VariableCreated{
                                                        reconfigure.variable, variable.address}));
}

std::vector<wire::VariableStatus> Server::survey() {
  std::vector<wire::VariableStatus> all;
  for (wire::VariableId id = 0; id < variables_.size(); ++id) {
    const ServedVariable& variable = variables_[id];
    const bool is_table = std::holds_alternative<store::TableShard>(variable.shard);
    const ShardStats held = is_table && checkpointer_.holds_shards() ? ShardStats() : stats(id);
    all.push_back({variable.name, variable.shape, is_table,
                   std::string(store::name_of(variable.config.optimizer)), held.bytes, held.rows});
  }
  return all;
}

ShardStats Server::stats(std::optional<wire::VariableId> only) {
  ShardStats stats{.bytes_in = initial_bytes_ + updater_.bytes_in() + sparse_.bytes_in(),
                   .bytes_out = reader_.bytes_out() + updater_.bytes_out() + bytes_read_};
  if (nccl_) {
    stats.bytes_in += nccl_->bytes_in();
    stats.bytes_out += nccl_->bytes_out();
  }
  for (wire::VariableId id = 0; id < variables_.size(); ++id) {
    if (only && id != *only) continue;
    auto& shard = variables_[id].shard;
    stats.bytes += std::visit([](const auto& any) { return any.bytes(); }, shard);
    if (auto* table = std::get_if<store::TableShard>(&shard)) stats.rows += table->count_rows();
  }
  return stats;
}

}  // namespace shardwell::server
