#include "server/nccl/nccl_aggregator.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace shardwell::server {
namespace {

using Kind = wire::NcclTransfer::Kind;

static_assert(store::kChunkElements <= kernels::cuda::Norms::kLargestTile);

bool have_one_weight(const std::vector<DensePush>& parts) {
  return std::ranges::count(parts, parts.front().weight, &DensePush::weight) == std::ssize(parts);
}

}  // namespace

NcclAggregator::NcclAggregator(const wire::JobContext& context, ServedVariables& variables)
    : context_(context), variables_(variables), stream_(context.gpu->make_stream()) {
  if (context.self == context.roster.coordinator()) planner_.emplace(context, variables);
  if (!context.has_collectives()) return;
  veto_buffer_ = context.gpu->allocate((context.roster.size() + 1) * sizeof(float));
  stream_.fill(device::as<float>(veto_buffer_), 0, context.roster.size());
  stream_.synchronize();
}

bool NcclAggregator::advance() {
  if (!planner_ || has_announced_) return false;
  return has_announced_ = planner_->announce(aggregations_);
}

bool NcclAggregator::is_ready_for(const wire::NcclRound& round) const {
  return std::ranges::all_of(
      round.passes, [&](const auto& pass) { return aggregations_.contains(pass.attempt); });
}

std::vector<NcclAggregator::Task> NcclAggregator::tasks_of(const wire::NcclRound& round,
                                                           const wire::NcclRound::Wave& wave) {
  std::vector<Task> tasks;
  for (std::size_t pass = 0; pass < round.passes.size(); ++pass) {
    const NcclAggregation& aggregation = aggregations_.at(round.passes[pass].attempt);
    for (const wire::NcclRound::Slice& slice : wave.slices) {
      const auto input =
          std::ranges::lower_bound(aggregation.inputs, slice.variable, {}, &DenseInput::variable);
      if (input == aggregation.inputs.end() || input->variable != slice.variable) continue;
      const auto place = static_cast<std::size_t>(input - aggregation.inputs.begin());
      tasks.push_back({pass, &*input, &variables_.at(slice.variable).on_gpu(),
                       wire::covered(slice, input->layout.range()),
                       aggregation.norms.empty() ? nullptr : &aggregation.norms[place],
                       slice.was_summed_early});
    }
  }
  return tasks;
}

void NcclAggregator::begin(const wire::NcclRound& round, const device::Stream& stream) {
  device::KernelBatcher<kernels::cuda::Sum> weigher(stream);
  std::uint64_t most_room = 0;
  for (const wire::NcclRound::Wave& wave : round.waves) {
    std::uint64_t room = 0;
    for (const Task& task : tasks_.emplace_back(tasks_of(round, wave))) {
      if (!wave.is_collective) {
        room += room_of(task);
      } else if (!is_reduced(task) && !have_one_weight(task.input->parts)) {
        // NCCL only adds, so each rank scales its own gradient first.
        const DensePush& own = own_part(*task.input);
        auto* const gradient = wire::pointer_at<float>(own.push.address);
        weigher.add({gradient}, std::array{device::Source{gradient, own.weight}},
                    task.input->layout.whole());
      }
    }
    most_room = std::max(most_room, room);
  }
  weigher.flush();

  if (most_room <= buffer_bytes_) return;
  const std::uint64_t budget = context_.settings.gradient_budget() / buffers_.size();
  // Outgrown buffers are never freed, so the size grows to the budget in at most two steps.
  buffer_bytes_ = most_room <= budget / 32 ? budget / 32
                  : most_room <= budget    ? budget
                                           : std::bit_ceil(most_room);
  for (device::Memory& buffer : buffers_) buffer = context_.gpu->allocate(buffer_bytes_);
}

void NcclAggregator::list_reads(const wire::NcclRound& round, wire::NcclTransfers& transfers) {
  for (const wire::NcclRound::Read& read : round.reads) {
    const store::GpuShard& shard = variables_.at(read.variable).on_gpu();
    hand_out(shard, shard.layout().range(), read.worker, read.into, transfers);
    bytes_out_ += shard.layout().range().size() * sizeof(float);
  }
}

void NcclAggregator::list_pushes(const wire::NcclRound& round, std::size_t wave,
                                 wire::NcclTransfers& transfers) {
  if (wave == 0) list_vetoes(aggregations_.at(round.passes.front().attempt), transfers);
  std::byte* room = buffers_.at(wave % buffers_.size()).get();
  for (Task& task : tasks_[wave]) {
    for (const DensePush& part : task.input->parts)
      bytes_in_ += task.range.size() * bytes_of(part.push.format);
    if (round.waves[wave].is_collective) {
      list_reduction(task, transfers);
      continue;
    }
    if (task.range.size() == 0) continue;
    task.input->for_each_part([&](const DensePush& part) {
      const std::uint64_t width = bytes_of(part.push.format);
      if (is_own(part)) {
        const auto* const whole = wire::pointer_at<std::byte>(part.push.address);
        return task.sources.push_back(
            {whole + task.range.begin * width, part.weight, part.push.format});
      }
      transfers.push_back({Kind::receive, nullptr, room, task.range.size() * width,
                           context_.roster.workers()[part.worker]});
      task.sources.push_back({room, part.weight, part.push.format});
      room += room_for(task.range.size(), part.push.format);
    });
    task.sources.resize(task.input->parts.size());
  }
}

// Only a sync step can be vetoed, and that has its round to itself. The vetoes share a bucket with
// its small gradients.
void NcclAggregator::list_vetoes(const NcclAggregation& aggregation,
                                 wire::NcclTransfers& transfers) {
  veto_ = nullptr;
  if (!aggregation.may_be_vetoed) return;
  float* const zeros = device::as<float>(veto_buffer_);
  const float* const own =
      aggregation.own_vetoes ? wire::pointer_at<float>(aggregation.own_vetoes) : zeros;
  if (!context_.has_collectives()) {
    veto_ = own;
    return;
  }
  float* const sum = zeros + context_.roster.size();
  transfers.push_back({Kind::reduce_scatter, own, sum, sizeof(float)});
  veto_ = sum;
}

// The sum lands in this rank's own gradient, where it stays for the second pass of a clipped step.
void NcclAggregator::list_reduction(Task& task, wire::NcclTransfers& transfers) const {
  const DensePush& own = own_part(*task.input);
  auto* const gradient = wire::pointer_at<float>(own.push.address);
  float* const share = task.was_summed_early ? wire::pointer_at<float>(own.push.early_sum)
                                             : gradient + context_.self * task.shard->widest();
  if (!is_reduced(task)) {
    transfers.push_back(
        {Kind::reduce_scatter, gradient, share, task.shard->widest() * sizeof(float)});
  }
  task.sources.push_back({share, have_one_weight(task.input->parts) ? own.weight : 1});
}

void NcclAggregator::compute(const wire::NcclRound& /*round*/, std::size_t wave,
                             const device::Stream& stream) {
  if (!updates_) updates_.emplace(stream);
  std::optional<device::KernelBatcher<kernels::cuda::Norms>> norms;
  std::size_t pass = 0;
  for (Task& task : tasks_[wave]) {
    const std::uint64_t size = task.range.size();
    if (size == 0 || (task.norms != nullptr && !task.input->is_gradient)) continue;
    // Updates of different steps must not share a launch.
    if (std::exchange(pass, task.pass) != task.pass) updates_->flush();
    if (task.sources.size() > device::kMostSources) {
      auto* const total = device::as<float>(
          borrowed_.emplace_back(context_.gpu->allocate_roughly(size * sizeof(float))));
      device::sum(stream, task.sources, total, size);
      task.sources.assign(1, {total});
    }
    if (task.norms == nullptr) {
      auto update = task.shard->update(task.range.begin, task.input->change);
      update.veto = veto_;
      updates_->add(update, task.sources, size);
      continue;
    }
    const std::uint64_t block = task.input->layout.block();
    task.measured = device::as<double>(borrowed_.emplace_back(context_.gpu->allocate_roughly(
        store::divide_up(size, block) * sizeof(double), device::Space::pinned_host)));
    if (!norms) norms.emplace(stream);
    norms->add({task.measured}, task.sources, size, static_cast<std::uint32_t>(block));
  }
  updates_->flush();
  if (norms) norms->flush();
}

void NcclAggregator::list_returns(const wire::NcclRound& round, std::size_t wave,
                                  wire::NcclTransfers& transfers) {
  for (const Task& task : tasks_[wave]) {
    if (task.norms != nullptr) continue;
    if (round.waves[wave].is_collective) {
      transfers.push_back({Kind::all_gather, task.shard->weight(task.range.begin),
                           wire::pointer_at<float>(own_part(*task.input).push.replica),
                           task.shard->widest() * sizeof(float)});
      continue;
    }
    task.input->for_each_part([&](const DensePush& part) {
      if (part.push.replica)
        hand_out(*task.shard, task.range, part.worker, part.push.replica, transfers);
    });
  }
}

void NcclAggregator::hand_out(const store::GpuShard& shard, store::ElementRange range,
                              wire::WorkerIndex worker, wire::Address into,
                              wire::NcclTransfers& transfers) const {
  if (range.size() == 0) return;
  const wire::Rank rank = context_.roster.workers()[worker];
  const bool is_here = rank == context_.self;
  transfers.push_back({is_here ? Kind::copy : Kind::send, shard.weight(range.begin),
                       is_here ? wire::pointer_at<float>(into) + range.begin : nullptr,
                       range.size() * sizeof(float), rank});
}

void NcclAggregator::end(const wire::NcclRound& round) {
  if (!round.early_sums.empty()) return;
  for (const std::vector<Task>& wave : std::exchange(tasks_, {})) {
    for (const Task& task : wave) {
      if (task.measured == nullptr) continue;
      const store::ShardLayout& layout = task.input->layout;
      std::copy_n(task.measured, store::divide_up(task.range.size(), layout.block()),
                  &task.norms->squares[(task.range.begin - layout.range().begin) / layout.block()]);
    }
  }
  borrowed_.clear();
  has_announced_ = false;
  for (const wire::NcclRound::StepPushes& pass : round.passes)
    aggregations_.extract(pass.attempt).mapped().done();
}

bool NcclAggregator::is_own(const DensePush& part) const {
  return context_.roster.workers()[part.worker] == context_.self;
}

// In a collective, ranks and workers have the same numbers, and all take part.
const DensePush& NcclAggregator::own_part(const DenseInput& input) const {
  return input.parts.at(context_.self);
}

std::uint64_t NcclAggregator::room_of(const Task& task) const {
  std::uint64_t room = 0;
  task.input->for_each_part([&](const DensePush& part) {
    if (!is_own(part)) room += room_for(task.range.size(), part.push.format);
  });
  return room;
}

bool NcclAggregator::is_reduced(const Task& task) {
  return task.was_summed_early || task.input->was_measured;
}

}  // namespace shardwell::server
