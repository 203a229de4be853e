#include "server/update/dense_reducer.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace shardwell::server {

void measure_blocks(const store::ShardLayout& layout, std::uint64_t chunk,
                    std::span<const kernels::Source> sources, std::span<double> squares) {
  const store::ElementRange range = layout.chunk(chunk);
  for (std::uint64_t at = range.begin; at < range.end; at += layout.block()) {
    squares[(at - layout.range().begin) / layout.block()] =
        kernels::squared_norm(sources, at - range.begin, std::min(layout.block(), range.end - at));
  }
}

PendingSum::PendingSum(ServedVariable& variable, DenseInput input, std::optional<UpdateBasis> basis,
                       wire::Rank self)
    : variable_(variable),
      fetch_(std::make_shared<ShardFetch>(ShardFetch{std::move(input)})),
      basis_(basis) {
  if (basis_) choose_recipients(self);
  if (variable.spare_sums.empty())
    variable.spare_sums.emplace_back(variable.layout().range().size() * sizeof(float));
  values_ = std::move(variable.spare_sums.back());
  variable.spare_sums.pop_back();
}

PendingSum::~PendingSum() {
  if (fetch_->state == ShardFetch::State::running) fetch_->state = ShardFetch::State::abandoned;
  variable_.spare_sums.push_back(std::move(values_));
}

// Each ps chooses another worker of a host, so that they share the work.
void PendingSum::choose_recipients(wire::Rank self) {
  std::map<wire::HostId, std::vector<const DensePush*>> by_host;
  for (const DensePush& part : fetch_->input.parts) {
    if (part.push.replica && part.push.host) by_host[*part.push.host].push_back(&part);
  }
  for (const DensePush& part : fetch_->input.parts) {
    if (!part.push.replica) continue;
    const DensePush* holder = &part;
    if (part.push.host) {
      const std::vector<const DensePush*>& neighbours = by_host[*part.push.host];
      holder = neighbours[self % neighbours.size()];
    }
    readers_.push_back({part.worker, holder});
    if (holder == &part) recipients_.push_back(part.worker);
  }
}

bool PendingSum::is_of(const DenseInput& input) const {
  const auto is_same = [](const DensePush& a, const DensePush& b) {
    return a.worker == b.worker && a.push.id == b.push.id && a.weight == b.weight &&
           a.push.replica == b.push.replica;
  };
  return fetch_->state != ShardFetch::State::abandoned &&
         std::ranges::equal(input.parts, fetch_->input.parts, is_same);
}

std::span<float> PendingSum::values_of(std::uint64_t chunk) const {
  const store::ShardLayout& layout = fetch_->input.layout;
  return values_.as<float>().subspan(layout.chunk(chunk).begin - layout.range().begin,
                                     layout.chunk(chunk).size());
}

std::shared_ptr<PendingSum> DenseReducer::start(DenseInput input,
                                                std::optional<UpdateBasis> basis) {
  ServedVariable& variable = variables_.at(input.variable);
  const std::uint64_t blocks = measures_ && input.is_gradient ? input.layout.blocks() : 0;
  auto sum = std::make_shared<PendingSum>(variable, std::move(input), basis, context_.self);
  sum->squares_.resize(blocks);
  sum->fetch_->use = [this, weak = std::weak_ptr(sum)](std::uint64_t chunk, auto sources) {
    const std::shared_ptr<PendingSum> own(weak);
    kernels::sum(sources, own->values_of(chunk));
    if (!own->squares_.empty())
      measure_blocks(own->fetch_->input.layout, chunk, std::array{own->chunk(chunk)},
                     own->squares_);
    if (own->recipients_.empty()) return;
    previews_.push_back({weak, chunk});
    ++own->previews_waiting_;
  };
  fetcher_.start(sum->fetch_);
  return sum;
}

bool DenseReducer::send_preview() {
  const auto has_room = [this] {
    return context_.port.backlog() < context_.settings.reply_budget();
  };
  while (!previews_.empty() && previews_.front().sum.expired()) previews_.pop_front();
  if (previews_.empty() || !has_room()) return false;

  auto& [weak, chunk, served] = previews_.front();
  const std::shared_ptr<PendingSum> sum(weak);
  // The optimizer may no longer have the state that the basis's rule reads.
  if (sum->basis_->revision != sum->variable_.revision) sum->recipients_.clear();
  if (served < sum->recipients_.size()) {
    const auto [preview, loan] = compute_preview(*sum, chunk);
    do {
      context_.reply(sum->recipients_[served], wire::kNoRequest, preview, loan);
      bytes_out_ +=
          preview.size() * kernels::bytes_of(wire::format_of(context_.settings.compression));
    } while (++served < sum->recipients_.size() && has_room());
    if (served < sum->recipients_.size()) return true;
  }
  --sum->previews_waiting_;
  previews_.pop_front();
  return true;
}

std::pair<wire::PullChunk, wire::Loan> DenseReducer::compute_preview(const PendingSum& sum,
                                                                     std::uint64_t chunk) {
  const DenseInput& input = sum.fetch_->input;
  const store::ElementRange range = input.layout.chunk(chunk);
  const auto memory = std::make_shared_for_overwrite<float[]>(range.size());  // NOLINT(*-c-arrays)
  const std::span<float> weights(memory.get(), range.size());
  sum.variable_.dense().preview(
      chunk, std::array{sum.chunk(chunk)},
      store::gradient_op(sum.basis_->config, sum.variable_.updates + 1, sum.basis_->step), weights);
  if (!context_.settings.compresses())
    return {{input.variable, range.begin, weights}, {std::as_bytes(weights), memory}};
  const kernels::Format format = wire::format_of(context_.settings.compression);
  return {{input.variable, range.begin, compressor_.pack(format, weights)}, {}};
}

}  // namespace shardwell::server
