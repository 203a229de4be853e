#include "server/server.h"

#include <utility>

#include "store/overloaded.h"
#include "wire/archive.h"

namespace shardwell::server {

Server::Server(const wire::Context& context)
    : context_(context), sweeper_(context), updater_(context, variables_, sweeper_) {
  if (context.self == context.roster.coordinator()) coordinator_.emplace(context);
}

void Server::receive(wire::Rank from, wire::Request request) {
  const wire::WorkerIndex worker = context_.roster.worker_at(from);
  const wire::Ticket ticket = request.ticket;
  std::visit(store::Overloaded{
                 [&](wire::Commit& commit) {
                   bytes_out_ += commit.bytes_read;
                   if (coordinator_) coordinator_->receive(worker, ticket, commit);
                   updater_.receive(worker, ticket, std::move(commit));
                 },
                 [&](wire::Chunk& chunk) { sweeper_.receive(chunk); },
                 [&](wire::Read& read) {
                   reads_.push_back({worker, ticket, read});
                 },
                 [&](wire::Report& report) {
                   bytes_out_ += report.bytes_read;
                   context_.reply(worker, ticket, wire::Reported{stats()});
                 },
                 [&](auto& other) { coordinator().receive(worker, ticket, std::move(other)); },
             },
             request.body);
}

void Server::receive(wire::Rank from, wire::Directive directive) {
  const wire::PsIndex ps = context_.roster.ps_at(from);
  std::visit(store::Overloaded{
                 [&](wire::Create& message) { create(message); },
                 [&](wire::Retune& message) { retune(message); },
                 [&](wire::Order& order) { updater_.receive(std::move(order)); },
                 [&](wire::Norm& norm) { updater_.receive(norm); },
                 [&](auto& other) { coordinator().receive(ps, std::move(other)); },
             },
             directive);
}

bool Server::advance() {
  const bool began = updater_.advance();
  const bool swept = sweeper_.advance();
  return answer_read() || swept || began;
}

std::optional<std::string> Server::describe_wait() const {
  return coordinator_ ? coordinator_->describe_wait() : std::nullopt;
}

Coordinator& Server::coordinator() {
  if (!coordinator_) wire::malformed();
  return *coordinator_;
}

void Server::create(const wire::Create& create) {
  if (create.variable != variables_.size()) wire::malformed();
  const store::ShardLayout layout(create.placement, context_.roster.ps_at(context_.self));
  const wire::Region region = context_.port.allocate(layout.bytes());
  variables_.push_back({create.spec.tuning, store::DenseShard(create.spec, layout, region.data,
                                                              context_.settings.seed)});

  Sweep fill;
  if (std::holds_alternative<store::Supplied>(create.spec.init) && layout.pieces() > 0) {
    fill.inputs.push_back({create.variable, layout, {{create.creator, create.ticket, {}}}});
  }
  fill.use = [this, &shard = variables_.back().shard](std::size_t, std::uint64_t piece,
                                                      auto sources) {
    shard.update(piece, kernels::AssignRule{}, {sources}, context_.crew);
  };
  fill.done = [this, created = wire::Created{create.variable, region.address}](const auto&) {
    context_.port.send(context_.roster.coordinator(), wire::Directive(created));
  };
  sweeper_.start(std::move(fill));
}

void Server::retune(const wire::Retune& retune) {
  Variable& variable = variables_.at(retune.variable);
  variable.shard.reserve_state(retune.tuning);
  variable.tuning = retune.tuning;
}

// A read waits while earlier answers are still leaving, so readers cannot fill the ps's memory.
bool Server::answer_read() {
  if (reads_.empty() || context_.port.backlog() >= context_.settings.reply_budget()) return false;
  const auto [worker, ticket, read] = reads_.front();
  reads_.pop_front();
  const store::DenseShard& shard = variables_.at(read.variable).shard;
  if (read.piece >= shard.layout().pieces()) wire::malformed();
  const wire::Piece piece{shard.layout().piece(read.piece).begin, shard.values(read.piece)};
  bytes_out_ += piece.values.size_bytes();
  context_.reply(worker, ticket, piece);
  return true;
}

ShardStats Server::stats() const {
  ShardStats stats{.bytes_in = sweeper_.bytes_in(), .bytes_out = bytes_out_};
  for (const Variable& variable : variables_) stats.bytes += variable.shard.bytes();
  return stats;
}

}  // namespace shardwell::server
