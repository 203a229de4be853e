#include "server/server.h"

#include <fmt/format.h>

#include <utility>

#include "server/optimizer_state.h"
#include "store/optimizers.h"
#include "store/overloaded.h"
#include "wire/archive.h"

namespace shardwell::server {

Server::Server(const wire::Context& context, std::uint64_t default_memory_limit,
               checkpoint::Disk* disk)
    : context_(context),
      budget_(context.settings.memory_limit.value_or(default_memory_limit),
              context.memory_of_all_jobs),
      sweeper_(context, lost_),
      row_sweeper_(context, lost_),
      gpu_sweeper_(context.settings.shards_on_gpu
                       ? std::make_unique<GpuSweeper>(context, variables_)
                       : nullptr),
      keeper_(context, variables_, budget_, disk),
      updater_(context, variables_, sweeper_, row_sweeper_, gpu_sweeper_.get(), keeper_, lost_),
      reader_(context, variables_) {
  if (context.self == context.roster.coordinator()) coordinator_.emplace(context, disk, budget_);
}

void Server::receive(wire::Rank from, wire::Request request) {
  const wire::WorkerIndex worker = context_.roster.worker_at(from);
  const wire::Ticket ticket = request.ticket;
  std::visit(store::Overloaded{
                 [&](wire::Commit& commit) {
                   bytes_read_ += commit.bytes_read;
                   if (coordinator_) coordinator_->receive(worker, ticket, commit);
                   updater_.receive(worker, ticket, std::move(commit));
                 },
                 [&](wire::Chunk& chunk) { sweeper_.gatherer().receive(chunk); },
                 [&](wire::PackedChunk& chunk) { sweeper_.gatherer().receive(unpacked(chunk)); },
                 [&](wire::RowChunk& chunk) { row_sweeper_.receive(chunk); },
                 [&](wire::Read& read) { reader_.receive(worker, ticket, read); },
                 [&](wire::ReadRows& read) { reader_.receive(worker, ticket, read); },
                 [&](wire::ScanRows& scan) { reader_.receive(worker, ticket, scan); },
                 [&](wire::ReadOnGpu& read) {
                   if (!gpu_sweeper_) wire::malformed();
                   gpu_sweeper_->receive({worker, ticket, read.variable, read.into});
                 },
                 [&](wire::SwapState& swap) {
                   when_free([this, worker, ticket, swap = std::move(swap)] {
                     context_.reply(worker, ticket, swap_state(variables_.at(swap.variable), swap));
                   });
                 },
                 [&](wire::Report& report) {
                   bytes_read_ += report.bytes_read;
                   // Counting evicts expired rows.
                   when_free([this, worker, ticket, only = report.variable] {
                     context_.reply(worker, ticket, wire::Reported{stats(only)});
                   });
                 },
                 [&](auto& other) { coordinator().receive(worker, ticket, std::move(other)); },
             },
             request.body);
}

void Server::receive(wire::Rank from, wire::Directive directive) {
  const wire::PsIndex ps = context_.roster.ps_at(from);
  std::visit(store::Overloaded{
                 [&](wire::Create& message) { create(std::move(message)); },
                 [&](wire::Retune& message) { when_free([this, message] { retune(message); }); },
                 [&](wire::Save& save) { updater_.receive(std::move(save)); },
                 [&](wire::Verify& verify) { keeper_.verify(verify); },
                 [&](wire::Load& load) { keeper_.load(load); },
                 [&](wire::Departure& departure) {
                   if (ps == 0) return forget(departure.worker);
                   coordinator().evict(departure.worker, departure.reason);
                 },
                 [&](wire::Order& order) { updater_.receive(std::move(order)); },
                 [&](wire::Norm& norm) { updater_.receive(norm); },
                 [&](auto& other) { coordinator().receive(ps, std::move(other)); },
             },
             directive);
}

wire::Chunk Server::unpacked(const wire::PackedChunk& chunk) {
  unpacked_.resize(store::kPieceElements);
  const auto values =
      std::span(unpacked_).first(std::min<std::size_t>(chunk.packed.size, unpacked_.size()));
  wire::unpack(chunk.packed, values);
  return {chunk.buffer, values};
}

void Server::lose(wire::WorkerIndex worker, const std::string& reason) {
  if (has_lost(worker)) return;
  if (coordinator_) {
    coordinator_->evict(worker, reason);
  } else {
    context_.port.send(context_.roster.coordinator(),
                       wire::Directive(wire::Departure{worker, reason}));
  }
  forget(worker);
}

void Server::forget(wire::WorkerIndex worker) {
  if (const auto step = updater_.open_step_of(worker); step && !context_.settings.is_elastic) {
    throw Error(ErrorCategory::peer_lost,
                fmt::format("step {} is applied only in part, since it lacks values of {}", *step,
                            context_.roster.describe_worker(worker)));
  }
  if (!lost_.insert(worker).second) return;
  sweeper_.gatherer().lose(worker);
  row_sweeper_.lose(worker);
  updater_.lose(worker);
}

void Server::when_free(std::function<void()> change) {
  if (deferred_.empty() && !keeper_.holds_shards()) return change();
  deferred_.push_back(std::move(change));
}

void Server::tick(wire::Duration elapsed) {
  if (coordinator_) coordinator_->tick(elapsed);
  keeper_.tick(elapsed);
}

bool Server::advance() {
  if (!deferred_.empty() && !keeper_.holds_shards()) {
    for (const auto& change : std::exchange(deferred_, {})) change();
    return true;
  }
  if (coordinator_ && coordinator_->advance()) return true;
  const bool began = updater_.advance();
  const bool swept = sweeper_.advance();
  const bool swept_rows = row_sweeper_.advance();
  // Steps that can begin now should share the NCCL round.
  const bool announced = gpu_sweeper_ && !began && gpu_sweeper_->advance();
  return reader_.advance() || swept || swept_rows || began || announced;
}

std::optional<std::string> Server::describe_wait() const {
  if (const auto awaited = sweeper_.gatherer().awaited()) {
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

void Server::create(wire::Create create) {
  if (create.variable != variables_.size()) wire::malformed();
  store::VariableSpec& spec = create.spec;
  if (create.restored) {
    store::set_learning_rate(spec.tuning.optimizer, create.restored->lr);
    if (!spec.is_table) spec.init = store::Supplied{};
  }
  const wire::PsIndex ps = context_.roster.ps_at(context_.self);
  const std::uint64_t seed = context_.settings.seed;
  if (spec.is_table) {
    variables_.push_back({spec.tuning, store::TableShard(spec, seed, budget_)});
  } else if (gpu_sweeper_) {
    store::GpuShard shard(spec, create.placement, ps, gpu_sweeper_->stream(), seed);
    const wire::Address address = wire::address_of(shard.weight(shard.layout().range().begin));
    variables_.push_back({spec.tuning, std::move(shard), address});
  } else {
    const store::ShardLayout layout(create.placement, ps);
    const wire::Region region = context_.port.allocate(layout.bytes());
    variables_.push_back({spec.tuning,
                          store::DenseShard(spec, layout, region.data, seed,
                                            context_.port.is_shared(region.address)),
                          region.address});
    budget_.charge(variables_.back().dense().bytes());
  }
  variables_.back().name = spec.name;
  variables_.back().shape = spec.shape;
  variables_.back().updates = create.restored.value_or(wire::Progress{}).updates;
  fill(create);
}

// Fetches the initial values if their creator supplies them, then reports the shard to ps 0.
void Server::fill(const wire::Create& create) {
  Variable& variable = variables_.back();
  const auto announce = [this, created = wire::Created{create.variable, variable.address}] {
    context_.port.send(context_.roster.coordinator(), wire::Directive(created));
  };
  if (create.restored || !std::holds_alternative<store::Supplied>(create.spec.init) ||
      variable.layout().pieces() == 0) {
    return announce();
  }
  const auto input = std::make_shared<Input>(
      Input{create.variable, variable.layout(), {{create.creator, create.ticket, {}}}});
  const auto use = [this, &variable](std::size_t /*input*/, std::uint64_t piece, auto sources) {
    const store::Range range = variable.layout().piece(piece);
    if (gpu_sweeper_)
      return variable.on_gpu().restore(0, range.begin, {sources.front().data, range.size()});
    variable.dense().update(piece, sources, {kernels::AssignRule{}}, context_.crew);
  };
  sweeper_.start({{input.get(), 1}, use, [this, input, announce] {
                    // The tensor is not reported, so it stays out of the checkpoint that the job
                    // restarts from.
                    if (!has_lost(input->parts.front().worker)) return announce();
                    context_.port.send(
                        context_.roster.coordinator(),
                        wire::Interrupt{"has lost a worker that supplied a tensor's first values"});
                  }});
}

void Server::retune(const wire::Retune& retune) {
  Variable& variable = variables_.at(retune.variable);
  const auto* const dense = std::get_if<store::DenseShard>(&variable.shard);
  if (dense != nullptr) budget_.release(dense->bytes());
  std::visit([&](auto& shard) { shard.retune(retune.tuning); }, variable.shard);
  if (dense != nullptr) budget_.charge(dense->bytes());
  variable.tuning = retune.tuning;
  context_.port.send(context_.roster.coordinator(),
                     wire::Directive(wire::Created{retune.variable, variable.address}));
}

std::vector<wire::VariableStatus> Server::survey() {
  std::vector<wire::VariableStatus> all;
  for (wire::VariableId id = 0; id < variables_.size(); ++id) {
    const Variable& variable = variables_[id];
    const bool is_table = std::holds_alternative<store::TableShard>(variable.shard);
    const ShardStats held = is_table && keeper_.holds_shards() ? ShardStats() : stats(id);
    all.push_back({variable.name, variable.shape, is_table,
                   std::string(store::name_of(variable.tuning.optimizer)), held.bytes, held.rows});
  }
  return all;
}

ShardStats Server::stats(std::optional<wire::VariableId> only) {
  ShardStats stats{.bytes_in = sweeper_.bytes_in() + row_sweeper_.bytes_in(),
                   .bytes_out = reader_.bytes_out() + bytes_read_};
  if (gpu_sweeper_) {
    stats.bytes_in += gpu_sweeper_->bytes_in();
    stats.bytes_out += gpu_sweeper_->bytes_out();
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
