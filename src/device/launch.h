#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <type_traits>
#include <variant>

#include "device/gpu.h"
#include "kernels/cuda/arguments.h"

// Launches our CUDA kernels.

namespace shardwell::kernels::cuda {

/// The place in SHARDWELL_KERNELS of the kernel that takes these arguments.
template <class Wanted>
consteval std::size_t kernel_for() {
// NOLINTNEXTLINE(*-macro-*)
#define SHARDWELL_MATCH(name, Arguments) std::is_same_v<Wanted, Arguments>,
  const auto matches = {SHARDWELL_KERNELS(SHARDWELL_MATCH)};
  std::size_t place = 0;
  while (!matches.begin()[place]) ++place;
  return place;
}

}  // namespace shardwell::kernels::cuda

namespace shardwell::device {

using kernels::cuda::Source;

/// Launches a kernel over `count` elements. A thread takes one, or `Arguments::kPerThread`.
template <class Arguments>
void launch(const Stream& stream, std::uint64_t count, const Arguments& arguments) {
  std::uint64_t per_block = kernels::cuda::kThreads;
  if constexpr (requires { Arguments::kPerThread; }) per_block *= Arguments::kPerThread;
  const std::uint64_t blocks = (count + per_block - 1) / per_block;
  if (blocks == 0) return;
  stream.gpu().driver().launch(stream.get(), kernels::cuda::kernel_for<Arguments>(),
                               static_cast<std::uint32_t>(blocks), &arguments);
}

/// Batches one kind of work on many tensors into few kernel launches. The items may run
/// concurrently.
template <class Work>
class KernelBatcher {
 public:
  using Batch = kernels::cuda::Batch<Work>;

  explicit KernelBatcher(const Stream& stream) : stream_(stream) {}

  /// There are 1 to `Batch::kSources` sources. A tile has a whole number of vectors.
  void add(const Work& work, std::span<const Source> sources, std::uint64_t count,
           std::uint32_t tile = kernels::cuda::kTileElements) {
    if (count == 0) return;
    if (batch_.size == Batch::kTasks || sources_ + sources.size() > Batch::kSources) flush();
    batch_.first_tiles[batch_.size] = tiles_;
    batch_.tasks[batch_.size++] = {work,
                                   count,
                                   tile,
                                   sources_,
                                   static_cast<std::uint16_t>(sources.size()),
                                   is_aligned(work, sources)};
    for (const Source& source : sources) batch_.sources[sources_++] = source;
    tiles_ += static_cast<std::uint32_t>((count + tile - 1) / tile);
  }

  /// Launches what has been added and not launched yet.
  void flush() {
    if (batch_.size == 0) return;
    stream_.gpu().driver().launch(stream_.get(), kernels::cuda::kernel_for<Batch>(), tiles_,
                                  &batch_);
    batch_.size = tiles_ = sources_ = 0;
  }

 private:
  static bool takes_vectors(const void* data, kernels::Format format = kernels::Format::float32) {
    const std::size_t vector = kernels::cuda::kVectorElements * kernels::bytes_of(format);
    return reinterpret_cast<std::uintptr_t>(data) % vector == 0;
  }

  static bool is_aligned(const Work& work, std::span<const Source> sources) {
    bool aligned = std::ranges::all_of(
        sources, [](const Source& source) { return takes_vectors(source.data, source.format); });
    if constexpr (std::is_same_v<Work, kernels::cuda::Sum>) aligned &= takes_vectors(work.out);
    if constexpr (std::is_same_v<Work, kernels::cuda::ToBFloat16>)
      aligned &= takes_vectors(work.out, kernels::Format::bfloat16);
    if constexpr (std::is_same_v<Work, kernels::cuda::CopyRows>) {
      aligned &= takes_vectors(work.out);
      for (const std::uint32_t bytes : {work.row_bytes, work.source_pitch, work.out_pitch})
        aligned &= bytes % kernels::cuda::kVectorBytes == 0;
    }
    if constexpr (requires { work.weights; }) {
      aligned &=
          takes_vectors(work.weights) && takes_vectors(work.rounded, kernels::Format::bfloat16);
      for (const float* slot : work.slots) aligned &= takes_vectors(slot);
    }
    return aligned;
  }

  Stream stream_;
  Batch batch_{};
  std::uint32_t tiles_ = 0;
  std::uint16_t sources_ = 0;
};

/// The most sources that one task takes.
inline constexpr std::size_t kMostSources = kernels::cuda::Batch<kernels::cuda::Sum>::kSources;

/// Launches the weighted sum of any number of sources. `out` may be the first, if that is float32.
void sum(const Stream& stream, std::span<const Source> sources, float* out, std::uint64_t count);

/// A `KernelBatcher` for each rule.
class UpdateBatcher {
 public:
  explicit UpdateBatcher(const Stream& stream) : stream_(stream) {}

  void add(const kernels::cuda::Update<kernels::Rule>& update, std::span<const Source> sources,
           std::uint64_t count);
  void flush();

 private:
  template <class Variant>
  struct Batchers;
  template <class... Rules>
  struct Batchers<std::variant<Rules...>> {
    std::tuple<std::unique_ptr<KernelBatcher<kernels::cuda::Update<Rules>>>...> by_rule;
  };

  Stream stream_;
  Batchers<kernels::Rule> batchers_;
};

}  // namespace shardwell::device
