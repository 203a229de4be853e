// The members of `Client` that handle CUDA buffers, and tensors whose shards are on GPUs.

#include <utility>

#include "client/client.h"
#include "client/gpu/gpu_operations.h"

namespace shardwell::client {
namespace {

constexpr std::uintptr_t kLegacyStream = 1;

}  // namespace

void Client::check_reach(const void* data, std::size_t size) const {
  if (!state_.gpu) {
    refuse("passed a CUDA buffer, but has no GPU. Set Options::device to cuda");
  }
  if (size > 0 && !state_.context.gpu->driver().can_reach(data)) {
    refuse("passed a CUDA buffer that is not memory of its GPU. See Worker::gpu");
  }
}

device::Stream Client::stream_of(CudaStream stream) const { return {*state_.context.gpu, stream}; }

std::shared_ptr<Operation> Client::await(device::Fence fence, std::shared_ptr<const void> kept) {
  return keeping(submit<GpuFenceOperation>(std::move(fence)), std::move(kept));
}

device::Memory Client::download(TypedBuffer& values, device::Memory pinned) {
  const device::Stream& stream = state_.gpu->download_stream();
  stream.wait(stream_of(*values.stream).fence());
  stream.copy(pinned.get(), values.data, values.bytes());
  await(stream.fence(), pinned);
  values.data = pinned.get();
  values.stream.reset();
  return pinned;
}

std::shared_ptr<Operation> Client::upload(std::shared_ptr<Operation> pull,
                                          const device::Memory& pinned, Buffer<float> into) {
  return submit<UploadOperation>(keeping(std::move(pull), pinned), pinned, into,
                                 stream_of(*into.cuda_stream()).fence());
}

std::shared_ptr<Operation> Client::pull_from_gpus(DeclaredVariable& variable,
                                                  Buffer<float> values) {
  const auto stream = values.cuda_stream();
  if (variable.bound != nullptr && variable.bound == values.data() && is_idle() &&
      state_.has_current_replica(variable)) {
    state_.count_read(variable);
    return finished_;
  }
  return submit<GpuPullOperation>(variable, values,
                                  stream ? stream_of(*stream).fence() : device::Fence());
}

std::pair<Buffer<const float>, std::shared_ptr<Operation>> Client::cuda_view(
    DeclaredVariable& variable, CudaStream stream) {
  check_reach(nullptr, 0);
  float* const replica = state_.gpu->replica_of(variable);
  std::shared_ptr<Operation> refresh;
  if (state_.has_current_replica(variable)) {
    state_.count_read(variable);
  } else {
    state_.gpu->await_views();
    state_.gpu->await_bound_memory();
    refresh = pull(variable, {replica, variable.size, state_.gpu->stream().get()});
  }
  state_.gpu->lend_view(stream);
  return {{replica, variable.size, stream}, refresh};
}

// The program may write to its memory at any time, as when it swaps in averaged weights to validate
// them. So that memory cannot be the shard that checkpoints are taken from.
std::shared_ptr<Operation> Client::bind(DeclaredVariable& variable, Buffer<float> values) {
  check_size(variable, values.size());
  const wire::JobSettings& settings = state_.context.settings;
  if (!settings.shards_on_gpu || variable.size == 0 || variable.room != variable.size ||
      !TypedBuffer(Buffer<const float>(values)).is_readable_by_kernels()) {
    return nullptr;
  }
  const bool is_alone = state_.gpu->is_alone();
  if (is_alone ? settings.checkpoints.has_value() : settings.mode != Mode::sync) return nullptr;

  check_reach(values.data(), values.size());
  state_.gpu->lend_for_good(*values.cuda_stream());
  variable.bound = values.data();
  if (is_alone) {
    variable.shards.front().address = wire::address_of(values.data());
    return ask<wire::ShardBound>(wire::BindShard{variable.id, variable.shards.front().address});
  }
  state_.gpu->await_bound_memory();
  state_.gpu->end_views();
  variable.replica_era = 0;
  return await(state_.gpu->stream().fence(),
               std::exchange(variable.replica, device::borrowed(values.data())));
}

std::shared_ptr<Operation> Client::bind(const DeclaredVariable& variable, Buffer<BFloat16> values) {
  check_size(variable, values.size());
  if (!state_.context.settings.shards_on_gpu || !state_.gpu->is_alone() || variable.size == 0 ||
      !TypedBuffer(Buffer<const BFloat16>(values)).is_readable_by_kernels()) {
    return nullptr;
  }
  check_reach(values.data(), values.size());
  state_.gpu->lend_for_good(*values.cuda_stream());
  return ask<wire::ShardBound>(wire::BindShard{variable.id, wire::address_of(values.data()), true});
}

StagedGpuTensor& Client::stage_on_gpu(DeclaredVariable& variable, wire::PushKind kind) {
  return *stage(step_->gpu_pushes, variable, kind, [&] {
    const bool is_returned = state_.context.settings.mode == Mode::sync && !state_.gpu->is_alone();
    if (is_returned) static_cast<void>(state_.gpu->replica_of(variable));
    return std::make_shared<StagedGpuTensor>(variable, kind, is_returned);
  });
}

// The copy runs on the buffer's own stream, so later work there cannot overwrite its source. But
// DLPack lends buffers on `cudaStreamLegacy`, which the owner's stream may not wait for.
std::shared_ptr<Operation> Client::push_to_gpus(DeclaredVariable& variable, wire::PushKind kind,
                                                const TypedBuffer& values) {
  StagedGpuTensor& staged = stage_on_gpu(variable, kind);
  staged.write(values.stream ? stream_of(*values.stream) : state_.gpu->stream(), values);
  const bool is_ordered =
      values.stream && reinterpret_cast<std::uintptr_t>(*values.stream) != kLegacyStream;
  return is_ordered ? finished_ : await(staged.written(), {});
}

// A reduce-scatter pads its input, and leaves its sum there.
std::shared_ptr<Operation> Client::push_in_place(DeclaredVariable& variable, TypedBuffer gradient) {
  const auto earlier = step_->gpu_pushes.find(variable.id);
  if (!state_.context.settings.shards_on_gpu || state_.context.has_collectives() ||
      earlier != step_->gpu_pushes.end() || !gradient.is_readable_by_kernels() ||
      gradient.size == 0) {
    return push(variable, wire::PushKind::gradient, gradient);
  }
  check_size(variable, gradient.size);
  check_reach(gradient.data, gradient.size);
  stage_on_gpu(variable, wire::PushKind::gradient).borrow(stream_of(*gradient.stream), gradient);
  return finished_;
}

Buffer<float> Client::lend(DeclaredVariable& variable, std::optional<CudaStream> stream) {
  if (stream) check_reach(nullptr, 0);
  const std::pair key(variable.id, stream.has_value());
  auto loan = step_->loans.find(key);
  if (loan == step_->loans.end()) {
    check_not_pushed(variable);
    device::Memory memory = state_.context.gpu->allocate(
        variable.room * sizeof(float), stream ? device::Space::gpu : device::Space::pinned_host);
    if (state_.context.settings.shards_on_gpu) {
      stage_on_gpu(variable, wire::PushKind::gradient);
    } else {
      stage(variable, wire::PushKind::gradient);
    }
    loan = step_->loans.emplace(key, PendingStep::Loan{&variable, std::move(memory), stream}).first;
  } else if (loan->second.is_pushed) {
    refuse("asked for the gradient buffer of \"" + variable.name + "\" after marking it as ready");
  } else if (loan->second.stream != stream) {
    stream_of(*stream).wait(stream_of(*loan->second.stream).fence());
    loan->second.stream = stream;
  }
  return loan->second.buffer();
}

void Client::push_loan(PendingStep::Loan& loan) {
  if (std::exchange(loan.is_pushed, true)) return;
  const TypedBuffer values(Buffer<const float>(loan.buffer()));
  if (!state_.context.settings.shards_on_gpu)
    return static_cast<void>(push(*loan.variable, wire::PushKind::gradient, values));
  stage_on_gpu(*loan.variable, wire::PushKind::gradient)
      .take(loan.stream ? stream_of(*loan.stream) : state_.gpu->stream(), loan.memory, values);
}

void Client::finish_gpu_pushes() {
  for (auto& [key, loan] : step_->loans) push_loan(loan);
  if (!state_.context.settings.shards_on_gpu) return;
  std::erase_if(step_->gpu_pushes, [](const auto& entry) { return !entry.second->has_values(); });
  step_->gpu_check =
      GpuFiniteCheck(state_.gpu->stream(), step_->gpu_pushes, state_.context.roster.size());
}

// Keeps a dropped step's memory alive until the GPU work that writes it has run.
void Client::retire(PendingStep step) {
  const device::Stream& stream = state_.gpu->stream();
  for (const auto& [id, staged] : step.gpu_pushes) stream.wait(staged->written());
  for (const auto& [key, loan] : step.loans) {
    if (loan.stream) stream.wait(stream_of(*loan.stream).fence());
  }
  await(stream.fence(), std::make_shared<PendingStep>(std::move(step)));
}

}  // namespace shardwell::client
