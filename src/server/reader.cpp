#include "server/reader.h"

#include "wire/archive.h"
#include "wire/row_layout.h"

namespace shardwell::server {

void Reader::receive(wire::WorkerIndex worker, wire::Ticket ticket, const Read& read) {
  Pending& pending = pending_.emplace_back(Pending{worker, ticket, read});
  if (const auto* rows = std::get_if<wire::ReadRows>(&read)) {
    pending.keys.assign(rows->keys.begin(), rows->keys.end());
  }
}

bool Reader::advance() {
  if (pending_.empty() || context_.port.backlog() >= context_.settings.reply_budget()) return false;
  Pending& pending = pending_.front();
  std::visit([&](const auto& read) { this->answer(pending, read); }, pending.read);
  pending_.pop_front();
  return true;
}

void Reader::answer(Pending& pending, const wire::Read& read) {
  const store::DenseShard& shard = variables_.at(read.variable).dense();
  if (read.piece >= shard.layout().pieces()) wire::malformed();
  const wire::Piece piece{shard.layout().piece(read.piece).begin, shard.values(read.piece)};
  bytes_out_ += piece.values.size() * kernels::bytes_of(read.format);
  if (read.format == kernels::Format::float32)
    return context_.reply(pending.worker, pending.ticket, piece);
  context_.reply(pending.worker, pending.ticket,
                 wire::PackedPiece{piece.begin, packer_.pack(read.format, piece.values)});
}

void Reader::answer(Pending& pending, const wire::ReadRows& read) {
  store::TableShard& shard = variables_.at(read.variable).table();
  if (pending.keys.size() > wire::rows_per_piece(shard.width())) wire::malformed();
  const std::size_t floats = pending.keys.size() * shard.width();
  auto* const in_place = reinterpret_cast<float*>(context_.port.map(
      context_.roster.workers()[pending.worker], read.into, floats * sizeof(float)));
  const std::span<float> sent = scratch(in_place != nullptr ? 0 : floats);
  numbers_.resize(pending.keys.size());
  shard.read(pending.keys, read.as_new, in_place != nullptr ? in_place : sent.data(),
             numbers_.data(), context_.crew);
  bytes_out_ += floats * sizeof(float);
  context_.reply(pending.worker, pending.ticket, wire::RowPiece{read.first, sent, numbers_});
}

void Reader::answer(Pending& pending, const wire::ScanRows& scan) {
  store::TableShard& shard = variables_.at(scan.variable).table();
  const auto next = shard.list(scan.from, wire::rows_per_piece(shard.width()), pending.keys);
  const std::span<float> values = scratch(pending.keys.size() * shard.width());
  shard.read(pending.keys, false, values.data(), nullptr, context_.crew);
  bytes_out_ += values.size_bytes();
  context_.reply(pending.worker, pending.ticket, wire::ScannedRows{pending.keys, values, next});
}

std::span<float> Reader::scratch(std::size_t floats) {
  scratch_.grow(floats * sizeof(float));
  return scratch_.as<float>().first(floats);
}

}  // namespace shardwell::server
