#include "client/gpu_operations.h"

namespace shardwell::client {

bool FenceOperation::advance(Link& /*link*/) {
  if (fence_.is_passed()) finish();
  return done();
}

bool UploadOperation::advance(Link& link) {
  if (pull_) {
    if (!pull_->done()) return false;
    pull_.reset();
    const device::Stream& stream = link.gpu->stream();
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
bool GpuPullOperation::advance(Link& link) {
  if (!fence_.is_passed()) return false;
  switch (stage_) {
    case Stage::waiting:
      if (!link.has_current_replica(variable_)) {
        ask(link);
        break;
      }
      link.count_read(variable_);
      copy_from(link, link.gpu->replica_of(variable_));
      break;
    case Stage::reading:
      if (!link.gpu->take_arrival(ticket())) return false;
      if (values_.data() == device::as<float>(variable_.replica) && link.holds_steps()) {
        link.gpu->mark_current(variable_);
      }
      copy_from(link, landing_ ? device::as<float>(landing_) : values_.data());
      break;
    case Stage::copying:
      landing_.reset();
      finish();
  }
  return true;
}

void GpuPullOperation::ask(Link& link) {
  if (!values_.cuda_stream()) landing_ = link.context.gpu->allocate(variable_.room * sizeof(float));
  const void* const into = landing_ ? static_cast<void*>(landing_.get()) : values_.data();
  link.send(0, ticket(), wire::ReadOnGpu{variable_.id, wire::address_of(into)});
  stage_ = Stage::reading;
}

void GpuPullOperation::copy_from(const Link& link, const float* values) {
  stage_ = Stage::copying;
  if (values == values_.data()) return;
  link.gpu->stream().copy(values_.data(), values, values_.size() * sizeof(float));
  fence_ = link.gpu->stream().fence();
}

}  // namespace shardwell::client
