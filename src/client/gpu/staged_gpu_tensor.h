#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/staging/typed_buffer.h"
#include "client/variable.h"
#include "device/launch.h"

namespace shardwell::client {

/// A step's values for one tensor, in GPU memory. A single 16-bit push stays in 16 bits.
class StagedGpuTensor {
 public:
  /// `is_returned` says whether the step should leave the new weights in the variable's replica.
  StagedGpuTensor(DeclaredVariable& variable, wire::PushKind kind, bool is_returned)
      : variable_(variable), kind_(kind), is_returned_(is_returned) {}

  [[nodiscard]] DeclaredVariable& variable() const { return variable_; }
  [[nodiscard]] wire::PushKind kind() const { return kind_; }
  [[nodiscard]] bool has_values() const { return memory_ != nullptr; }
  [[nodiscard]] wire::Push push() const;
  [[nodiscard]] device::Source source() const { return {memory_.get(), 1, format_}; }

  /// Whether this is a float32 gradient that has not been offered as it is now.
  [[nodiscard]] bool can_be_offered() const;
  /// Names the current values. A later write takes the name away.
  void set_id(wire::PushId id) { id_ = id; }

  /// Marks the end of all queued writes.
  [[nodiscard]] const device::Fence& written() const { return written_; }

  /// Queues a copy of `values` on `stream` or, after an earlier push, their addition.
  void write(const device::Stream& stream, const TypedBuffer& values);

  /// Like `write`, for floats that work on `stream` leaves in `memory`, which has the variable's
  /// padded size. If they are the first values, the memory is adopted without a copy.
  void take(const device::Stream& stream, device::Memory memory, const TypedBuffer& values);

  /// Takes the first values where they lie, once the work that is queued on `stream` has run.
  void borrow(const device::Stream& stream, const TypedBuffer& values);

 private:
  DeclaredVariable& variable_;
  wire::PushKind kind_;
  bool is_returned_;
  device::Memory memory_;
  bool is_borrowed_ = false;  // Whether `memory_` is the program's, and so may only be read.
  kernels::Format format_ = kernels::Format::float32;
  wire::PushId id_ = 0;
  device::Fence written_;
  device::Memory uploaded_;             // An aligned GPU copy of values to add.
  std::vector<device::Memory> in_use_;  // Memory that queued work still reads.
};

using GpuPushes = std::map<wire::VariableId, std::shared_ptr<StagedGpuTensor>>;

/// Checks a step's pushes for NaN, infinity and overflow, with one launch for many tensors.
class GpuFiniteCheck {
 public:
  GpuFiniteCheck() = default;
  /// Queues the check on `stream`, in a job of so many ranks.
  GpuFiniteCheck(const device::Stream& stream, const GpuPushes& pushes, std::size_t ranks);

  /// Whether the check has run, and so all that was queued on the stream before it.
  [[nodiscard]] bool is_done() { return done_.is_passed(); }
  [[nodiscard]] const device::Fence& end() const { return done_; }
  /// Where the check leaves a float for each rank, which is 0 unless a push is bad.
  [[nodiscard]] float* vetoes() const { return device::as<float>(on_gpu_); }

  /// Describes the first bad push that is still in `pushes`. REQUIRES: `is_done()`.
  [[nodiscard]] std::optional<std::string> fault(const GpuPushes& pushes) const;

 private:
  std::vector<wire::VariableId> checked_;
  device::Memory on_gpu_;  // The vetoes, and then the peaks.
  device::Memory peaks_;
  device::Fence done_;
};

}  // namespace shardwell::client
