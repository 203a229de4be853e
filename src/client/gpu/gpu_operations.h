#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "client/operations/operation.h"
#include "client/variable.h"
#include "device/gpu.h"

namespace shardwell::client {

/// Completes when the GPU has passed a fence.
class GpuFenceOperation final : public Operation {
 public:
  explicit GpuFenceOperation(device::Fence fence)
      : Operation(Ordering::local), fence_(std::move(fence)) {}

 private:
  bool advance(ClientState& state) override;

  device::Fence fence_;
};

/// Copies what a pull has left in pinned memory to the caller's buffer on the GPU.
class UploadOperation final : public Operation {
 public:
  /// `ready` marks the end of the caller's earlier work on the buffer.
  UploadOperation(std::shared_ptr<Operation> pull, device::Memory pinned, Buffer<float> into,
                  device::Fence ready)
      : Operation(Ordering::shared),
        pull_(std::move(pull)),
        pinned_(std::move(pinned)),
        into_(into),
        fence_(std::move(ready)) {}

 private:
  bool advance(ClientState& state) override;

  std::shared_ptr<Operation> pull_;  // Null once the copy is queued.
  device::Memory pinned_;
  Buffer<float> into_;
  device::Fence fence_;
};

/// Pulls a tensor whose shards are on GPUs: from its replica if that is current, else over NCCL.
class GpuPullOperation final : public Operation {
 public:
  /// `values` may be the replica. `ready` marks the end of the caller's earlier work on it.
  GpuPullOperation(DeclaredVariable& variable, Buffer<float> values, device::Fence ready)
      : Operation(Ordering::shared),
        variable_(variable),
        values_(values),
        fence_(std::move(ready)) {}

 private:
  enum class Stage : std::uint8_t { waiting, reading, copying };

  bool advance(ClientState& state) override;
  void ask(ClientState& state);
  void copy_from(const ClientState& state, const float* values);

  DeclaredVariable& variable_;
  Buffer<float> values_;
  device::Fence fence_;
  Stage stage_ = Stage::waiting;
  device::Memory landing_;  // A GPU buffer for a pull into host memory.
};

}  // namespace shardwell::client
