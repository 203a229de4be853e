#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "runtime/engine/rank_runtime.h"
#include "shardwell/buffer.h"

namespace shardwell::runtime {

/// Gives host access to a buffer: a CUDA buffer is copied, after the work on its stream. Construct
/// it without the engine's lock, so that the rank serves while this waits.
template <class T>
class HostBuffer {
 public:
  HostBuffer(RankRuntime& node, Buffer<T> buffer) : node_(node), buffer_(buffer) {
    if (!buffer.cuda_stream()) return;
    RankRuntime::ApiCall(node)->check_reach(buffer.data(), buffer.size());
    copy_.resize(buffer.size());
    copy(copy_.data(), buffer.data());
  }

  [[nodiscard]] std::span<T> span() { return buffer_.cuda_stream() ? copy_ : buffer_.span(); }

  /// Gives a CUDA buffer what has been written to the span.
  void write_back() {
    if (buffer_.cuda_stream()) copy(buffer_.data(), copy_.data());
  }

 private:
  void copy(void* to, const void* from) const {
    const device::Stream stream(*node_.context().gpu, *buffer_.cuda_stream());
    stream.copy(to, from, buffer_.span().size_bytes());
    stream.synchronize();
  }

  RankRuntime& node_;
  Buffer<T> buffer_;
  std::vector<std::remove_const_t<T>> copy_;
};

using HostIds = HostBuffer<const std::uint64_t>;

/// The same for the buffers of some bags.
class HostBagBuffers {
 public:
  HostBagBuffers(RankRuntime& node, const Bags& bags)
      : ids_(node, bags.ids), lengths_(node, bags.lengths), weights_(node, bags.weights) {}

  [[nodiscard]] client::HostBags bags() { return {ids_.span(), lengths_.span(), weights_.span()}; }

 private:
  HostIds ids_;
  HostBuffer<const std::int64_t> lengths_;
  HostBuffer<const float> weights_;
};

}  // namespace shardwell::runtime
