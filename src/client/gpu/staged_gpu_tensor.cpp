#include "client/gpu/staged_gpu_tensor.h"

#include <array>
#include <limits>
#include <utility>

#include "client/staging/staged_tensor.h"
#include "store/optimizers.h"
#include "wire/nccl_participant.h"

namespace shardwell::client {

wire::Push StagedGpuTensor::push() const {
  return {.variable = variable_.id,
          .kind = kind_,
          .address = wire::address_of(memory_.get()),
          .format = format_,
          .replica = is_returned_ ? wire::address_of(variable_.replica.get()) : std::nullopt,
          .id = id_,
          .early_sum = wire::address_of(variable_.early_sum.get())};
}

bool StagedGpuTensor::can_be_offered() const {
  return kind_ == wire::PushKind::gradient && format_ == kernels::Format::float32 && id_ == 0;
}

void StagedGpuTensor::write(const device::Stream& stream, const TypedBuffer& values) {
  const auto allocate = [&] { return stream.gpu().allocate(variable_.room * sizeof(float)); };
  id_ = 0;
  stream.wait(written_);
  if (!memory_ || kind_ == wire::PushKind::assign) {
    if (!memory_) memory_ = allocate();
    stream.copy(memory_.get(), values.data, values.bytes());
    format_ = values.format;
  } else {
    std::array sources{source(), device::Source{values.data, 1, values.format}};
    if (!values.is_readable_by_kernels()) {
      if (!uploaded_) uploaded_ = allocate();
      stream.copy(uploaded_.get(), values.data, values.bytes());
      sources[1].data = uploaded_.get();
    }
    if (std::exchange(is_borrowed_, false) || format_ != kernels::Format::float32)
      in_use_.push_back(std::exchange(memory_, allocate()));
    format_ = kernels::Format::float32;
    device::sum(stream, sources, device::as<float>(memory_), variable_.size);
  }
  written_ = stream.fence();
}

void StagedGpuTensor::take(const device::Stream& stream, device::Memory memory,
                           const TypedBuffer& values) {
  if (!memory_ && values.stream) {
    memory_ = std::move(memory);
    written_ = stream.fence();
    return;
  }
  write(stream, values);
  in_use_.push_back(std::move(memory));
}

void StagedGpuTensor::borrow(const device::Stream& stream, const TypedBuffer& values) {
  memory_ = device::borrowed(values.data);
  is_borrowed_ = true;
  format_ = values.format;
  written_ = stream.fence();
}

GpuFiniteCheck::GpuFiniteCheck(const device::Stream& stream, const GpuPushes& pushes,
                               std::size_t ranks) {
  const std::size_t bytes = pushes.size() * sizeof(float);
  on_gpu_ = stream.gpu().allocate_roughly(ranks * sizeof(float) + bytes);
  peaks_ = stream.gpu().allocate_roughly(bytes, device::Space::pinned_host);
  stream.fill(vetoes(), 0, ranks + pushes.size());
  std::uint32_t* const peaks = device::as<std::uint32_t>(on_gpu_) + ranks;
  device::KernelBatcher<kernels::cuda::Peak> batcher(stream);
  for (const auto& [id, staged] : pushes) {
    const float limit = staged->kind() == wire::PushKind::gradient
                            ? store::kMaxGradient
                            : std::numeric_limits<float>::max();
    stream.wait(staged->written());
    batcher.add({peaks + checked_.size(), limit, static_cast<std::uint32_t>(ranks), vetoes()},
                std::array{staged->source()}, staged->variable().size);
    checked_.push_back(id);
  }
  batcher.flush();
  stream.copy(peaks_.get(), peaks, bytes);
  done_ = stream.fence();
}

std::optional<std::string> GpuFiniteCheck::fault(const GpuPushes& pushes) const {
  for (std::size_t i = 0; i < checked_.size(); ++i) {
    const auto entry = pushes.find(checked_[i]);
    if (entry == pushes.end()) continue;
    const StagedGpuTensor& staged = *entry->second;
    if (auto fault = fault_of(device::as<float>(peaks_)[i], staged.variable(), staged.kind()))
      return fault;
  }
  return std::nullopt;
}

}  // namespace shardwell::client
