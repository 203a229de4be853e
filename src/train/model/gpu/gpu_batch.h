#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>
#include "device/gpu.h"

#include "data/dataset.h"
#include "device/pinned_resource.h"
#include "train/model/loss_function.h"

namespace shardwell::train {

/// Memory on a GPU that is used again from batch to batch.
template <class T>
class GpuArray {
 public:
  [[nodiscard]] T* data() const { return device::as<T>(memory_); }

  /// Makes room, and loses the content if there was too little. No queued work may use it then.
  std::span<T> resize(const device::Stream& stream, std::size_t size) {
    if (size > capacity_) {
      capacity_ = capacity_ == 0 ? size : size + size / 2;
      memory_ = stream.gpu().allocate(capacity_ * sizeof(T));
    }
    return {data(), size};
  }

  /// Queues a copy of host values, which must last until it has run.
  T* assign(const device::Stream& stream, std::span<const T> values) {
    stream.copy(resize(stream, values.size()).data(), values.data(), values.size_bytes());
    return data();
  }

 private:
  device::Memory memory_;
  std::size_t capacity_ = 0;
};

/// A batch in pinned host memory, and its copy on the GPU.
class GpuBatch {
 public:
  explicit GpuBatch(device::Gpu& gpu) : pinned_(gpu) {}

  /// Gathers the rows, and queues their upload on `stream`.
  /// REQUIRES: no queued work uses what this batch held before.
  void load(data::Dataset& dataset, std::span<const std::uint64_t> rows,
            const LossFunction& objective, const device::Stream& stream) {
    dataset.gather(rows, host_);
    outcomes_.resize(host_.size);
    scoring_ = objective.prepare(host_, outcomes_);
    features_.assign(stream, host_.features);
    ends_.assign(stream, host_.ends);
    id_weights_.assign(stream, host_.values);
    scoring_.outcomes = gpu_outcomes_.assign(stream, outcomes_);
    uploaded_ = stream.fence();
  }

  [[nodiscard]] std::size_t size() const { return host_.size; }
  [[nodiscard]] std::span<const std::uint64_t> ids() const { return host_.ids; }
  [[nodiscard]] bool has_bags() const { return !host_.ends.empty(); }

  /// What follows is on the GPU, and may be used after this fence.
  [[nodiscard]] const device::Fence& uploaded() const { return uploaded_; }
  [[nodiscard]] float* features() const { return features_.data(); }
  [[nodiscard]] const std::size_t* ends() const { return has_bags() ? ends_.data() : nullptr; }
  [[nodiscard]] const float* id_weights() const { return id_weights_.data(); }
  /// As from `LossFunction::prepare`.
  [[nodiscard]] const kernels::Scoring& scoring() const { return scoring_; }

  /// Queues a copy of the scored outcomes to the host. The result is valid once that has run.
  std::span<const Outcome> download_outcomes(const device::Stream& stream) {
    stream.copy(outcomes_.data(), gpu_outcomes_.data(), outcomes_.size() * sizeof(Outcome));
    return outcomes_;
  }

 private:
  device::PinnedResource pinned_;
  data::Batch host_{&pinned_};
  std::pmr::vector<Outcome> outcomes_{&pinned_};

  GpuArray<float> features_;
  GpuArray<std::size_t> ends_;
  GpuArray<float> id_weights_;
  GpuArray<Outcome> gpu_outcomes_;
  kernels::Scoring scoring_;
  device::Fence uploaded_;
};

}  // namespace shardwell::train
