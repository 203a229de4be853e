// The members of `Client` that handle CUDA buffers, and tensors whose shards are on GPUs.

#include <utility>

#include "client/client.h"
#include "client/gpu_operations.h"

namespace shardwell::client {
namespace {

constexpr std::uintptr_t kLegacyStream = 1;

}  // namespace

void Client::check_reach(const void* data, std::size_t size) const {
  if (!link_.gpu) {
    refuse("passed a CUDA buffer, but has no GPU. Set Options::device to cuda");
  }
  if (size > 0 && !link_.context.gpu->driver().can_reach(data)) {
    refuse("passed a CUDA buffer that is not memory of its GPU. See Worker::gpu");
  }
}

device::Stream Client::stream_of(CudaStream stream) const { return {*link_.context.gpu, stream}; }

std::shared_ptr<Operation> Client::await(device::Fence fence, std::shared_ptr<const void> kept) {
  return keeping(submit<FenceOperation>(std::move(fence)), std::move(kept));
}

device::Memory Client::download(Elements& values, device::Memory pinned) {
  const device::Stream& stream = link_.gpu->download_stream();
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

std::shared_ptr<Operation> Client::pull_from_gpus(Variable& variable, Buffer<float> values) {
  const auto stream = values.cuda_stream();
  return submit<GpuPullOperation>(variable, values,
                                  stream ? stream_of(*stream).fence() : device::Fence());
}

std::pair<Buffer<const float>, std::shared_ptr<Operation>> Client::cuda_view(Variable& variable,
                                                                             CudaStream stream) {
  check_reach(nullptr, 0);
  float* const replica = link_.gpu->replica_of(variable);
  std::shared_ptr<Operation> refresh;
  if (link_.has_current_replica(variable)) {
    link_.count_read(variable);
  } else {
    link_.gpu->await_views();
    refresh = pull(variable, {replica, variable.size, link_.gpu->stream().get()});
  }
  link_.gpu->lend_view(stream);
  return {{replica, variable.size, stream}, refresh};
}

GpuStaged& Client::stage_on_gpu(Variable& variable, wire::PushKind kind) {
  return *stage(draft_->gpu_pushes, variable, kind, [&] {
    const bool is_returned = link_.context.settings.mode == Mode::sync && !link_.gpu->is_alone();
    return std::make_shared<GpuStaged>(variable, kind,
                                       is_returned ? link_.gpu->replica_of(variable) : nullptr);
  });
}

// The copy runs on the buffer's own stream, so later work there cannot overwrite its source. But
// DLPack lends buffers on `cudaStreamLegacy`, which the owner's stream may not wait for.
std::shared_ptr<Operation> Client::push_to_gpus(Variable& variable, wire::PushKind kind,
                                                const Elements& values) {
  GpuStaged& staged = stage_on_gpu(variable, kind);
  staged.write(values.stream ? stream_of(*values.stream) : link_.gpu->stream(), values);
  const bool is_ordered =
      values.stream && reinterpret_cast<std::uintptr_t>(*values.stream) != kLegacyStream;
  return is_ordered ? finished_ : await(staged.written(), {});
}

Buffer<float> Client::lend(Variable& variable, std::optional<CudaStream> stream) {
  if (stream) check_reach(nullptr, 0);
  const std::pair key(variable.id, stream.has_value());
  auto loan = draft_->loans.find(key);
  if (loan == draft_->loans.end()) {
    check_not_pushed(variable);
    device::Memory memory = link_.context.gpu->allocate(
        variable.room * sizeof(float), stream ? device::Space::gpu : device::Space::pinned_host);
    if (link_.context.settings.shards_on_gpu) {
      stage_on_gpu(variable, wire::PushKind::gradient);
    } else {
      stage(variable, wire::PushKind::gradient);
    }
    loan = draft_->loans.emplace(key, Draft::Loan{&variable, std::move(memory), stream}).first;
  } else if (loan->second.stream != stream) {
    stream_of(*stream).wait(stream_of(*loan->second.stream).fence());
    loan->second.stream = stream;
  }
  return loan->second.buffer();
}

void Client::prepare_commit() {
  link_.gpu->end_views();
  for (const auto& [key, loan] : draft_->loans) {
    const Elements values(Buffer<const float>(loan.buffer()));
    if (link_.context.settings.shards_on_gpu) {
      stage_on_gpu(*loan.variable, wire::PushKind::gradient)
          .take(loan.stream ? stream_of(*loan.stream) : link_.gpu->stream(), loan.memory, values);
    } else {
      push(*loan.variable, wire::PushKind::gradient, values);
    }
  }
  if (!link_.context.settings.shards_on_gpu) return;
  std::erase_if(draft_->gpu_pushes, [](const auto& entry) { return !entry.second->has_values(); });
  draft_->gpu_check = GpuCheck(link_.gpu->stream(), draft_->gpu_pushes);
}

// Keeps a dropped step's memory alive until the GPU work that writes it has run.
void Client::retire(Draft draft) {
  const device::Stream& stream = link_.gpu->stream();
  for (const auto& [id, staged] : draft.gpu_pushes) stream.wait(staged->written());
  for (const auto& [key, loan] : draft.loans) {
    if (loan.stream) stream.wait(stream_of(*loan.stream).fence());
  }
  await(stream.fence(), std::make_shared<Draft>(std::move(draft)));
}

}  // namespace shardwell::client
