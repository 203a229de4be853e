#include "server/gpu_sweeper.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace shardwell::server {
namespace {

using Kind = wire::Transfer::Kind;

static_assert(store::kPieceElements <= kernels::cuda::Norms::kLargestTile);

bool have_one_weight(const std::vector<Part>& parts) {
  return std::ranges::count(parts, parts.front().weight, &Part::weight) == std::ssize(parts);
}

}  // namespace

GpuSweeper::GpuSweeper(const wire::Context& context, Variables& variables)
    : context_(context), variables_(variables), stream_(context.gpu->make_stream()) {
  if (context.self == context.roster.coordinator()) planner_.emplace(context, variables);
}

bool GpuSweeper::advance() {
  if (!planner_ || has_announced_) return false;
  return has_announced_ = planner_->announce(sweeps_);
}

bool GpuSweeper::is_ready_for(const wire::Round& round) const {
  return std::ranges::all_of(round.passes,
                             [&](const auto& pass) { return sweeps_.contains(pass.step); });
}

std::vector<GpuSweeper::Task> GpuSweeper::tasks_of(const wire::Round& round,
                                                   const wire::Round::Wave& wave) {
  std::vector<Task> tasks;
  for (std::size_t pass = 0; pass < round.passes.size(); ++pass) {
    const GpuSweep& sweep = sweeps_.at(round.passes[pass].step);
    for (const wire::Round::Slice& slice : wave.slices) {
      const auto input =
          std::ranges::lower_bound(sweep.inputs, slice.variable, {}, &Input::variable);
      if (input == sweep.inputs.end() || input->variable != slice.variable) continue;
      const auto place = static_cast<std::size_t>(input - sweep.inputs.begin());
      tasks.push_back({pass, &*input, &variables_.at(slice.variable).on_gpu(),
                       wire::covered(slice, input->layout.range()),
                       sweep.norms.empty() ? nullptr : &sweep.norms[place]});
    }
  }
  return tasks;
}

void GpuSweeper::begin(const wire::Round& round, const device::Stream& stream) {
  device::Batcher<kernels::cuda::Sum> weigher(stream);
  std::uint64_t most_room = 0;
  for (const wire::Round::Wave& wave : round.waves) {
    std::uint64_t room = 0;
    for (const Task& task : tasks_.emplace_back(tasks_of(round, wave))) {
      if (!wave.is_collective) {
        room += room_of(task);
      } else if (!is_reduced(task) && !have_one_weight(task.input->parts)) {
        // NCCL only adds, so each rank scales its own gradient first.
        const Part& own = own_part(*task.input);
        auto* const gradient = wire::pointer_at<float>(own.address);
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

void GpuSweeper::list_reads(const wire::Round& round, wire::Transfers& transfers) {
  for (const wire::Round::Read& read : round.reads) {
    const store::GpuShard& shard = variables_.at(read.variable).on_gpu();
    hand_out(shard, shard.layout().range(), read.worker, read.into, transfers);
    bytes_out_ += shard.layout().range().size() * sizeof(float);
  }
}

void GpuSweeper::list_pushes(const wire::Round& round, std::size_t wave,
                             wire::Transfers& transfers) {
  std::byte* room = buffers_.at(wave % buffers_.size()).get();
  for (Task& task : tasks_[wave]) {
    for (const Part& part : task.input->parts)
      bytes_in_ += task.range.size() * bytes_of(part.format);
    if (round.waves[wave].is_collective) {
      list_reduction(task, transfers);
      continue;
    }
    if (task.range.size() == 0) continue;
    task.input->for_each_part([&](const Part& part) {
      const std::uint64_t width = bytes_of(part.format);
      if (is_own(part)) {
        const auto* const whole = wire::pointer_at<std::byte>(part.address);
        return task.sources.push_back({whole + task.range.begin * width, part.weight, part.format});
      }
      transfers.push_back({Kind::receive, nullptr, room, task.range.size() * width,
                           context_.roster.workers()[part.worker]});
      task.sources.push_back({room, part.weight, part.format});
      room += room_for(task.range.size(), part.format);
    });
    task.sources.resize(task.input->parts.size());
  }
}

// The sum lands in this rank's own gradient, where it stays for the second pass of a clipped step.
void GpuSweeper::list_reduction(Task& task, wire::Transfers& transfers) const {
  const Part& own = own_part(*task.input);
  auto* const gradient = wire::pointer_at<float>(own.address);
  float* const share = gradient + context_.self * task.shard->widest();
  if (!is_reduced(task)) {
    transfers.push_back(
        {Kind::reduce_scatter, gradient, share, task.shard->widest() * sizeof(float)});
  }
  task.sources.push_back({share, have_one_weight(task.input->parts) ? own.weight : 1});
}

void GpuSweeper::compute(const wire::Round& /*round*/, std::size_t wave,
                         const device::Stream& stream) {
  if (!updates_) updates_.emplace(stream);
  std::optional<device::Batcher<kernels::cuda::Norms>> norms;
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
      updates_->add(task.shard->update(task.range.begin, task.input->change), task.sources, size);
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

void GpuSweeper::list_returns(const wire::Round& round, std::size_t wave,
                              wire::Transfers& transfers) {
  for (const Task& task : tasks_[wave]) {
    if (task.norms != nullptr) continue;
    if (round.waves[wave].is_collective) {
      transfers.push_back({Kind::all_gather, task.shard->weight(task.range.begin),
                           wire::pointer_at<float>(own_part(*task.input).replica),
                           task.shard->widest() * sizeof(float)});
      continue;
    }
    task.input->for_each_part([&](const Part& part) {
      if (part.replica) hand_out(*task.shard, task.range, part.worker, part.replica, transfers);
    });
  }
}

void GpuSweeper::hand_out(const store::GpuShard& shard, store::Range range,
                          wire::WorkerIndex worker, wire::Address into,
                          wire::Transfers& transfers) const {
  if (range.size() == 0) return;
  const wire::Rank rank = context_.roster.workers()[worker];
  const bool is_here = rank == context_.self;
  transfers.push_back({is_here ? Kind::copy : Kind::send, shard.weight(range.begin),
                       is_here ? wire::pointer_at<float>(into) + range.begin : nullptr,
                       range.size() * sizeof(float), rank});
}

void GpuSweeper::end(const wire::Round& round) {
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
  for (const wire::Round::Pass& pass : round.passes) sweeps_.extract(pass.step).mapped().done();
}

bool GpuSweeper::is_own(const Part& part) const {
  return context_.roster.workers()[part.worker] == context_.self;
}

// In a collective, ranks and workers have the same numbers, and all take part.
const Part& GpuSweeper::own_part(const Input& input) const { return input.parts.at(context_.self); }

std::uint64_t GpuSweeper::room_of(const Task& task) const {
  std::uint64_t room = 0;
  task.input->for_each_part([&](const Part& part) {
    if (!is_own(part)) room += room_for(task.range.size(), part.format);
  });
  return room;
}

bool GpuSweeper::is_reduced(const Task& task) { return task.input->was_measured; }

}  // namespace shardwell::server
