#include "server/pull_handler.h"

#include "wire/archive.h"
#include "wire/row_layout.h"

namespace shardwell::server {

void PullHandler::receive(wire::WorkerIndex worker, wire::RequestId request_id, const Read& read) {
  Pending& pending = pending_.emplace_back(Pending{worker, request_id, read});
  if (const auto* rows = std::get_if<wire::ReadRows>(&read)) {
    pending.keys.assign(rows->keys.begin(), rows->keys.end());
  } else if (const auto* bags = std::get_if<wire::ReadBags>(&read)) {
    pending.bags = wire::UnpackedBags(bags->bags);
  }
}

bool PullHandler::advance() {
  if (pending_.empty() || context_.port.backlog() >= context_.settings.reply_budget()) return false;
  Pending& pending = pending_.front();
  std::visit([&](const auto& read) { this->answer(pending, read); }, pending.read);
  pending_.pop_front();
  return true;
}

void PullHandler::answer(Pending& pending, const wire::ReadChunk& read) {
  ServedVariable& variable = variables_.at(read.variable);
  const store::DenseShard& shard = variable.dense();
  if (read.chunk >= shard.layout().chunks()) wire::malformed();
  if (read.unless_at == variable.revision)
    return context_.reply(pending.worker, pending.request_id, wire::ChunkUnchanged{read.chunk});
  const std::span<const float> values = shard.values(read.chunk);
  wire::PullChunk chunk{read.variable, shard.layout().chunk(read.chunk).begin, values};
  bytes_out_ += values.size() * kernels::bytes_of(read.format);
  wire::Loan loan;
  if (read.format != kernels::Format::float32) {
    chunk.values = packer_.pack(read.format, values);
  } else if (read.holds_steps) {
    loan.bytes = std::as_bytes(values);
  }
  context_.reply(pending.worker, pending.request_id, chunk, loan);
}

void PullHandler::answer(Pending& pending, const wire::ReadRows& read) {
  store::TableShard& shard = variables_.at(read.variable).table();
  if (pending.keys.size() > wire::rows_per_chunk(shard.width())) wire::malformed();
  const std::size_t floats = pending.keys.size() * shard.width();
  auto* const in_place = reinterpret_cast<float*>(context_.port.map(
      context_.roster.workers()[pending.worker], read.into, floats * sizeof(float)));
  const std::span<float> sent = scratch(in_place != nullptr ? 0 : floats);
  numbers_.resize(pending.keys.size());
  shard.read(pending.keys, read.as_new, in_place != nullptr ? in_place : sent.data(),
             numbers_.data(), context_.threads);
  bytes_out_ += floats * sizeof(float);
  context_.reply(pending.worker, pending.request_id, wire::PulledRows{read.first, sent, numbers_});
}

void PullHandler::answer(Pending& pending, const wire::ReadBags& read) {
  store::TableShard& shard = variables_.at(read.variable).table();
  const wire::UnpackedBags& bags = pending.bags;
  const std::span<float> rows = scratch((bags.keys.size() + bags.ends.size()) * shard.width());
  const std::span<float> sums = rows.last(bags.ends.size() * shard.width());
  shard.read(bags.keys, true, rows.data(), nullptr, context_.threads);
  kernels::pool_rows(rows.data(), bags.keys, bags.view(), shard.width(), sums.data());
  bytes_out_ += sums.size_bytes();
  context_.reply(pending.worker, pending.request_id, wire::PulledRows{read.first, sums, {}});
}

void PullHandler::answer(Pending& pending, const wire::ScanRows& scan) {
  store::TableShard& shard = variables_.at(scan.variable).table();
  const auto next = shard.list(scan.from, wire::rows_per_chunk(shard.width()), pending.keys);
  const std::span<float> values = scratch(pending.keys.size() * shard.width());
  shard.read(pending.keys, false, values.data(), nullptr, context_.threads);
  bytes_out_ += values.size_bytes();
  context_.reply(pending.worker, pending.request_id, wire::ScannedRows{pending.keys, values, next});
}

std::span<float> PullHandler::scratch(std::size_t floats) {
  scratch_.grow(floats * sizeof(float));
  return scratch_.as<float>().first(floats);
}

}  // namespace shardwell::server
