#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/elements.h"
#include "client/variable.h"
#include "device/launch.h"

namespace shardwell::client {

/// A step's values for one tensor, on the worker's GPU. A single 16-bit push stays that narrow.
class GpuStaged {
 public:
  /// `replica` is where the new weights should go after the step, or null.
  GpuStaged(const Variable& variable, wire::PushKind kind, const float* replica)
      : variable_(variable), kind_(kind), replica_(replica) {}

  [[nodiscard]] const Variable& variable() const { return variable_; }
  [[nodiscard]] wire::PushKind kind() const { return kind_; }
  [[nodiscard]] bool has_values() const { return memory_ != nullptr; }
  [[nodiscard]] wire::Push push() const;
  [[nodiscard]] device::Source source() const { return {memory_.get(), 1, format_}; }
  /// Comes after every write.
  [[nodiscard]] const device::Fence& written() const { return written_; }

  /// Queues a copy of `values` on `stream` or, after an earlier push, their addition.
  void write(const device::Stream& stream, const Elements& values);

  /// Like `write`, for floats that the work on `stream` leaves in memory of the variable's `room`.
  /// They are not copied if they are all there is.
  void take(const device::Stream& stream, device::Memory memory, const Elements& values);

 private:
  const Variable& variable_;
  wire::PushKind kind_;
  const float* replica_;
  device::Memory memory_;
  kernels::Format format_ = kernels::Format::float32;
  device::Fence written_;
  device::Memory uploaded_;             // For values to add that a kernel cannot read.
  std::vector<device::Memory> in_use_;  // By queued work.
};

using GpuPushes = std::map<wire::VariableId, std::shared_ptr<GpuStaged>>;

/// Looks through a step's pushes for values that must not be applied, in one launch for many.
class GpuCheck {
 public:
  GpuCheck() = default;
  /// Queues the check on `stream`.
  GpuCheck(const device::Stream& stream, const GpuPushes& pushes);

  /// Whether the check has run, and so all that was queued on the stream before it.
  [[nodiscard]] bool is_done() { return done_.is_passed(); }

  /// Once done: the first fault, in words that follow the worker's name. Pushes may have been
  /// removed meanwhile.
  [[nodiscard]] std::optional<std::string> fault(const GpuPushes& pushes) const;

 private:
  std::vector<wire::VariableId> checked_;
  device::Memory on_gpu_;
  device::Memory peaks_;
  device::Fence done_;
};

}  // namespace shardwell::client
