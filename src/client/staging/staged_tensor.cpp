#include "client/staging/staged_tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "client/staging/offer_queue.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/widen.h"
#include "store/optimizers.h"

namespace shardwell::client {

StagedTensor::StagedTensor(wire::Port& port, DeclaredVariable& variable, wire::PushKind kind)
    : variable_(variable), kind_(kind) {
  if (variable.spare.empty())
    variable.spare.push_back(
        std::make_shared<wire::Region>(port.allocate(variable.size * sizeof(float))));
  region_ = variable.spare.back();
  variable.spare.pop_back();
  variable.staged.push_back(this);
}

StagedTensor::~StagedTensor() {
  variable_.spare.push_back(region_);
  std::erase(variable_.staged, this);
}

wire::Push StagedTensor::announce(ClientState& state, DeclaredVariable::Shard& shard) {
  if (id_ == 0) id_ = ++state.last_push_id;
  shard.confirmed_in = 0;
  shard.revision.reset();
  wire::Port& port = state.context.port;
  wire::Push push{.variable = variable_.id, .kind = kind_, .address = region_->address, .id = id_};
  if (kind_ != wire::PushKind::gradient || state.context.settings.mode != Mode::sync) return push;

  push.host = port.host_sharing(region_->address);
  const wire::Rank owner = state.context.roster.ps()[shard.ps];
  if (variable_.was_pulled && port.map(owner, shard.address, shard.layout.bytes()) == nullptr) {
    if (shard.replica.data == nullptr)
      shard.replica = port.allocate(shard.layout.range().size() * sizeof(float));
    push.replica = shard.replica.address;
    if (!port.host_sharing(push.replica)) push.host.reset();
  }
  return push;
}

void StagedTensor::end_loan() {
  if (std::exchange(is_being_written_, false)) peak_ = kernels::largest_magnitude(values());
}

bool StagedTensor::begin_push() {
  const bool had_values = has_values();
  ++pushes_;
  id_ = 0;
  return had_values;
}

bool StagedTensor::looks_final() const {
  return kind_ == wire::PushKind::gradient && !is_being_written_ && !is_being_copied() &&
         (is_lent_ || pushes_ >= variable_.pushes_per_step) && peak_ <= store::kMaxGradient;
}

std::span<float> StagedTensor::values() const {
  return {reinterpret_cast<float*>(region_->data), variable_.size};
}

void StagedTensor::write(std::size_t offset, std::span<const float> source, bool add,
                         bool non_temporal) {
  const std::span<float> target = values().subspan(offset, source.size());
  if (add) kernels::sum(std::array<kernels::Source, 2>{{{target.data()}, {source.data()}}}, target);
  const float peak = add ? kernels::largest_magnitude(target)
                         : kernels::copy_with_peak(source, target.data(), non_temporal);
  if (offset == 0 || peak > peak_ || std::isnan(peak)) peak_ = peak;
}

void StagedTensor::answer(ClientState& state, wire::PsIndex ps, const wire::FetchChunk& fetch) {
  constexpr std::uint64_t kFewestForTopK = 4096;  // Biases cost little, and matter much.
  const Compression compression = state.context.settings.compression;
  if (!state.context.settings.compresses() || kind_ != wire::PushKind::gradient)
    return answer_fetch(state, ps, wire::kNoRequest, fetch, values(), region_);
  const store::ElementRange range = fetch.range;
  if (range.begin >= range.end || range.end > variable_.size ||
      range.size() > store::kChunkElements)
    wire::malformed();
  const std::span<const float> chunk = values().subspan(range.begin, range.size());
  if (compression.kind != Compression::Kind::top_k || variable_.size < kFewestForTopK) {
    return state.send(ps, wire::kNoRequest,
                      wire::CompressedPushChunk{
                          fetch.buffer, state.packer.pack(wire::format_of(compression), chunk)});
  }

  if (variable_.carried.size() == 0)
    variable_.carried = store::PageBuffer(variable_.size * sizeof(float));
  const auto [packer, is_new] = largest_.try_emplace(range.begin);
  if (is_new)
    packer->second.pack_largest(compression.share, chunk,
                                variable_.carried.as<float>().subspan(range.begin, range.size()));
  state.send(ps, wire::kNoRequest, wire::CompressedPushChunk{fetch.buffer, packer->second.last()});
}

std::optional<std::string> StagedTensor::fault() const {
  return fault_of(is_being_written_ ? kernels::largest_magnitude(values()) : peak_, variable_,
                  kind_);
}

std::optional<std::string> fault_of(float peak, const DeclaredVariable& variable,
                                    wire::PushKind kind) {
  if (!std::isfinite(peak)) {
    return fmt::format("pushed {} to \"{}\"", std::isnan(peak) ? "NaN" : "infinity", variable.name);
  }
  if (kind == wire::PushKind::gradient && peak > store::kMaxGradient) {
    return fmt::format("pushed a gradient of {:.3g} to \"{}\", enough to overflow an optimizer",
                       peak, variable.name);
  }
  return std::nullopt;
}

bool StageOperation::advance(ClientState& state) {
  if (staged_->is_being_sent()) return false;
  const std::size_t count = std::min<std::size_t>(store::kChunkElements, source_.size - copied_);
  if (source_.format == kernels::Format::float32) {
    staged_->write(copied_, {static_cast<const float*>(source_.data) + copied_, count}, add_,
                   state.outgrows_cache());
  } else {
    widened_.resize(count);
    kernels::widen(source_.format, static_cast<const std::uint16_t*>(source_.data) + copied_,
                   widened_);
    staged_->write(copied_, widened_, add_, state.outgrows_cache());
  }
  copied_ += count;
  if (copied_ == source_.size) {
    staged_->end_push();
    if (offers_) offers_->add(staged_);
    staged_.reset();
    offers_.reset();
    finish();
  }
  return true;
}

bool AwaitSendsOperation::advance(ClientState& /*state*/) {
  if (staged_->is_being_sent()) return false;
  staged_.reset();
  finish();
  return true;
}

void answer_fetch(ClientState& state, wire::PsIndex ps, wire::RequestId request_id,
                  const wire::FetchChunk& fetch, std::span<const float> values,
                  std::shared_ptr<const void> owner) {
  if (fetch.range.begin > fetch.range.end || fetch.range.end > values.size()) wire::malformed();
  const std::span<const float> chunk = values.subspan(fetch.range.begin, fetch.range.size());
  state.send(ps, request_id, wire::PushChunk{fetch.buffer, chunk},
             {std::as_bytes(chunk), std::move(owner)});
}

}  // namespace shardwell::client
