#include "client/gpu/gpu_operations.h"

namespace shardwell::client {

bool GpuFenceOperation::advance(ClientState& /*state*/) {
  if (fence_.is_passed()) finish();
  return done();
}

bool UploadOperation::advance(ClientState& state) {
  if (pull_) {
    if (!pull_->done()) return false;
    pull_.reset();
    const device::Stream& stream = state.gpu->stream();
    stream.wait(fence_);
    stream.copy(into_.data(), pinned_.get(), into_.size() * sizeof(float));
    fence_ = stream.fence();
  }
  if (!fence_.is_passed()) return false;
  pinned_.reset();
  finish();
  return true;
}

// The read is requested only once its buffer is free. Otherwise one worker's computation would
// block an NCCL round, and with it every rank.
bool GpuPullOperation::advance(ClientState& state) {
  if (!fence_.is_passed()) return false;
  switch (stage_) {
    case Stage::waiting:
      if (!state.has_current_replica(variable_)) {
        ask(state);
        break;
      }
      state.count_read(variable_);
      copy_from(state, state.gpu->replica_of(variable_));
      break;
    case Stage::reading:
      if (!state.gpu->take_arrival(request_id())) return false;
      if (values_.data() == device::as<float>(variable_.replica) && state.holds_steps()) {
        state.gpu->mark_current(variable_);
      }
      copy_from(state, landing_ ? device::as<float>(landing_) : values_.data());
      break;
    case Stage::copying:
      landing_.reset();
      finish();
  }
  return true;
}

void GpuPullOperation::ask(ClientState& state) {
  if (!values_.cuda_stream())
    landing_ = state.context.gpu->allocate(variable_.room * sizeof(float));
  const void* const into = landing_ ? static_cast<void*>(landing_.get()) : values_.data();
  state.send(0, request_id(), wire::ReadOnGpu{variable_.id, wire::address_of(into)});
  stage_ = Stage::reading;
}

void GpuPullOperation::copy_from(const ClientState& state, const float* values) {
  stage_ = Stage::copying;
  if (values == values_.data()) return;
  state.gpu->stream().copy(values_.data(), values, values_.size() * sizeof(float));
  fence_ = state.gpu->stream().fence();
}

}  // namespace shardwell::client
