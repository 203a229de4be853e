#pragma once

#include <cstdint>

#include "kernels/format.h"
#include "kernels/rules.h"
#include "kernels/samples.h"

// Each kernel takes one of these structs by value, and its type picks the kernel. So a launch
// uploads nothing, and the host keeps nothing alive for it.

// NOLINTBEGIN(*-avoid-c-arrays, *-member-init): plain aggregates, for a device.
namespace shardwell::kernels::cuda {

/// In a block of any kernel.
inline constexpr unsigned kThreads = 256;

// ---- Kernels that take many tensors in one launch, a block for each tile of each ----

/// One worker's gradient, and its share of the samples.
struct Source {
  const void* data = nullptr;
  float weight = 1;
  Format format = Format::float32;
};

inline constexpr std::uint32_t kTileElements = 2048;
/// In the widest load.
inline constexpr int kVectorElements = 4;
inline constexpr std::uint32_t kVectorBytes = kVectorElements * sizeof(float);

/// Scales and clamps the sum of the sources, and applies the rule to it.
template <class Rule>
struct Update {
  Rule rule;
  float scale, limit;
  float* weights;
  float* slots[kMaxSlots];
  std::uint16_t* rounded = nullptr;  ///< If set, it gets the new weights in bfloat16.
  const float* veto = nullptr;       ///< If set, nothing changes unless it points to 0.
};

/// Writes the sum. `out` may be a float32 source.
struct Sum {
  float* out;
};

/// Writes the one source in bfloat16, rounded to the nearest.
struct ToBFloat16 {
  std::uint16_t* out;
};

/// Copies rows of bytes from the one source, bit for bit. Its count and its tiles are in bytes.
struct CopyRows {
  static constexpr std::uint32_t kTileBytes = kTileElements * sizeof(float);
  void* out;
  std::uint32_t row_bytes, source_pitch, out_pitch;
};

/// Raises `*out` to the largest magnitude of the one source, as bits, if that is above `limit`.
/// It then also writes 1 to each of the vetoes.
struct Peak {
  std::uint32_t* out;
  float limit;
  std::uint32_t veto_count = 0;
  float* vetoes = nullptr;
};

/// Writes the squared norm of the sum for each tile, with the bits that a CPU gives.
struct Norms {
  static constexpr std::uint32_t kLargestTile = 65536;
  double* out;
};

template <class Work>
struct Task {
  Work work;
  std::uint64_t count;
  std::uint32_t tile;
  std::uint16_t first_source, sources;
  bool is_aligned;  ///< Whether every pointer allows the widest load.
};

/// About 11 KiB. Arguments over 4 KiB need CUDA 12.1.
template <class Work>
struct Batch {
  static constexpr std::uint32_t kTasks = 64;
  static constexpr std::uint32_t kSources = 256;

  std::uint32_t size;
  std::uint32_t first_tiles[kTasks];
  Task<Work> tasks[kTasks];
  Source sources[kSources];
};

// ---- The built-in models' kernels. Matrices are row-major ----

/// An array in float32 or bfloat16, at an address that allows the widest store.
struct Destination {
  void* data = nullptr;
  Format format = Format::float32;
};

/// units = sums + bias, and for a hidden layer then ReLU and dropout. `units` may be `sums`.
struct Activate {
  static constexpr std::uint64_t kPerThread = kVectorElements;
  const float* sums;
  const float* bias;
  Destination units;
  std::uint64_t rows, columns;
  bool is_hidden;
  DropoutMask mask;
};

/// delta = scale * sums where the unit was on, and 0 elsewhere.
struct Gate {
  static constexpr std::uint64_t kPerThread = kVectorElements;
  const float* sums;
  Source units;
  Destination delta;
  std::uint64_t count;
  float scale;
};

/// A table's row for each id of a batch, and a row per sample for their weighted sum.
struct Bags {
  float* rows;
  float* sums;
  const std::uint64_t* ends;  ///< Of each sample's fields. Null if each is one id of weight 1.
  const float* weights;
  std::uint64_t fields, samples, width;
};

/// Adds each sample's rows to its sum.
struct AddRows {
  Bags bags;
};

/// The backward pass of `AddRows`: from the gradients of the sums to those of the rows.
struct SpreadRows {
  Bags bags;
};

/// ahead = now + intervals * (now - last), and then last = now.
struct Extrapolate {
  const float* now;
  float* last;
  float* ahead;
  std::uint64_t count;
  float intervals;
};

}  // namespace shardwell::kernels::cuda
// NOLINTEND(*-avoid-c-arrays, *-member-init)

/// Every kernel: its name in the module, and its arguments.
// NOLINTNEXTLINE(*-macro-usage)
#define SHARDWELL_KERNELS(KERNEL)                                   \
  KERNEL(shardwell_assign, Batch<Update<AssignRule>>)               \
  KERNEL(shardwell_add, Batch<Update<AddRule>>)                     \
  KERNEL(shardwell_sgd, Batch<Update<SgdRule>>)                     \
  KERNEL(shardwell_momentum, Batch<Update<MomentumRule>>)           \
  KERNEL(shardwell_adam, Batch<Update<AdamRule>>)                   \
  KERNEL(shardwell_adagrad, Batch<Update<AdagradRule>>)             \
  KERNEL(shardwell_rmsprop, Batch<Update<RmsPropRule<1>>>)          \
  KERNEL(shardwell_rmsprop_momentum, Batch<Update<RmsPropRule<2>>>) \
  KERNEL(shardwell_rmsprop_centered, Batch<Update<RmsPropRule<3>>>) \
  KERNEL(shardwell_ftrl, Batch<Update<FtrlRule>>)                   \
  KERNEL(shardwell_sum, Batch<Sum>)                                 \
  KERNEL(shardwell_to_bfloat16, Batch<ToBFloat16>)                  \
  KERNEL(shardwell_copy_rows, Batch<CopyRows>)                      \
  KERNEL(shardwell_peak, Batch<Peak>)                               \
  KERNEL(shardwell_norms, Batch<Norms>)                             \
  KERNEL(shardwell_activate, Activate)                              \
  KERNEL(shardwell_gate, Gate)                                      \
  KERNEL(shardwell_score, Scoring)                                  \
  KERNEL(shardwell_add_rows, AddRows)                               \
  KERNEL(shardwell_spread_rows, SpreadRows)                         \
  KERNEL(shardwell_extrapolate, Extrapolate)
