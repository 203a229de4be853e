#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/rules.h"
#include "kernels/summation.h"

// Each function picks the widest instructions of this CPU, gives the same bits with any of them,
// and treats denormals as zero. No pointer needs alignment.

namespace shardwell::kernels {

/// One worker's gradient, and its share of the samples.
struct Source {
  const float* data = nullptr;
  float weight = 1;
};

/// The weighted sum of one or more sources, in the order of summation.h, then scaled, then clamped.
struct Gradient {
  std::span<const Source> sources;
  float scale = 1;
  float limit = std::numeric_limits<float>::infinity();
};

/// Weights, and as many parallel arrays of state as the rule has slots.
struct Parameters {
  float* weights = nullptr;
  std::array<float*, kMaxSlots> slots{};
  /// Whether to write the weights with non-temporal stores. The result is the same.
  bool bypasses_cache = false;
};

/// Averages and applies a gradient to parameters [first, first + count) in one pass over memory.
void apply(const Rule& rule, const Gradient& gradient, const Parameters& parameters,
           std::size_t count, std::size_t first = 0);

/// Writes the first `out.size()` weights that `apply` would give to `out`, and changes nothing.
void preview(const Rule& rule, const Gradient& gradient, const Parameters& parameters,
             std::span<float> out);

/// Writes the weighted sum of the sources to `out`, which may be one of them. Using `out` with
/// weight 1 as the only source gives the bits that the sources themselves would have given.
void sum(std::span<const Source> sources, std::span<float> out);

/// The squared L2 norm of elements [first, first + count) of the weighted sum of the sources.
[[nodiscard]] double squared_norm(std::span<const Source> sources, std::size_t first,
                                  std::size_t count);

/// The largest absolute value, or NaN if there is one.
[[nodiscard]] float largest_magnitude(std::span<const float> values);

/// If the cache would lose the copy before it is read, writing `non_temporal` saves reading the
/// target's old content.
void copy(std::span<const float> from, float* to, bool non_temporal);

/// The same, and it returns the `largest_magnitude`. REQUIRES: `to` is aligned to a float.
float copy_with_peak(std::span<const float> from, float* to, bool non_temporal);

/// Writes each value times `scale` to `out`, as for the pixels of an image.
void widen_bytes(std::span<const std::uint8_t> values, float scale, float* out);

// Rows have `width` floats.

/// Copies the rows to `out`, one after the other. A row may already be in its place.
void gather_rows(std::span<const float* const> rows, std::size_t width, float* out);

/// Copies the rows of these numbers to `out`, one after the other.
void pick_rows(const float* rows, std::span<const std::uint32_t> numbers, std::size_t width,
               float* out);

/// Adds each of the rows, in order and times their weight, to the row of `sums` that has its
/// number.
void add_rows(Source rows, std::span<const std::uint32_t> numbers, std::size_t width, float* sums);

/// Bags of rows. Bag `b` has the entries from `ends[b - 1]` up to `ends[b]`.
struct Bags {
  std::span<const std::uint32_t> ends;
  std::span<const std::uint32_t> numbers;  ///< Each entry's row.
  std::span<const float> weights;          ///< Each entry's factor. Empty if all are 1.
};

/// Writes the weighted sum of each bag's rows to `out`.
///
/// Rows whose keys start with the same three bits are added in the order of the entries, and those
/// eight sums as a binary tree. So 2, 4 or 8 ps ranks can each pool their own range of keys, and
/// the `sum` of their results has the same bits.
void pool_rows(const float* rows, std::span<const std::uint64_t> keys, const Bags& bags,
               std::size_t width, float* out);

/// The gradient of `pool_rows`: adds each bag's gradient, in order and weighted, to its entries'
/// rows of `sums`.
void spread_rows(const float* gradients, const Bags& bags, std::size_t width, float* sums);

/// A row, which its slots of state follow, and its gradient.
struct RowUpdate {
  float* row = nullptr;
  const float* gradient = nullptr;
};

/// Scales, clamps and applies each gradient. `rowwise` makes Adagrad keep one float for a row.
void apply_rows(const Rule& rule, bool rowwise, float scale, float limit,
                std::span<const RowUpdate> rows, std::size_t width);

}  // namespace shardwell::kernels
