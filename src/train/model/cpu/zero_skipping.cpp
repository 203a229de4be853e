// A panel of b stays in the first-level cache. Each row of a adds up the panel's rows that its
// nonzeros name, in registers. One row alone is bound by its loads, so where there are registers
// enough two share them: neighbours mostly have their zeros in the same places.

#include "train/model/cpu/zero_skipping.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>

// Highway compiles this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "train/model/cpu/zero_skipping.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwell::train::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Mask = std::uint32_t;  // A bit for each row of a panel.

constexpr std::size_t kLanes = hn::MaxLanes(Floats());
constexpr std::size_t kSums = 8;  // Enough to hide the latency of a multiply-add.
constexpr std::size_t kPanelColumns = kSums * kLanes;
constexpr std::size_t kPanelRows = 32;
constexpr std::size_t kRowsAtOnce = kLanes >= 16 ? 2 : 1;
constexpr std::size_t kLineFloats = 16;
constexpr std::size_t kMostRows = 1024;  // Of a, in one pass.

Mask nonzeros_in_row(const float* row, std::size_t count, std::size_t stride) {
  Mask mask = 0;
  std::size_t k = 0;
  for (; stride == 1 && k + kLanes <= count; k += kLanes) {
    std::uint64_t bits = 0;
    hn::StoreMaskBits(Floats(), hn::LoadU(Floats(), row + k) != hn::Zero(Floats()),
                      reinterpret_cast<std::uint8_t*>(&bits));
    mask |= static_cast<Mask>(bits << k);
  }
  for (; k < count; ++k) mask |= static_cast<Mask>(row[k * stride] != 0) << k;
  return mask;
}

/// Writes a mask for each row of `a`, which has at most `kPanelRows` columns.
void find_nonzeros(const StridedMatrix& a, Mask* masks) {
  const hn::RebindToUnsigned<Floats> words;
  std::size_t row = 0;
  for (; a.row_stride == 1 && row + kLanes <= a.rows; row += kLanes) {
    auto found = hn::Zero(words);
    for (std::size_t k = 0; k < a.columns; ++k) {
      const auto values = hn::LoadU(Floats(), a.data + row + k * a.column_stride);
      found |= hn::IfThenElseZero(hn::RebindMask(words, values != hn::Zero(Floats())),
                                  hn::Set(words, Mask{1} << k));
    }
    hn::StoreU(found, words, masks + row);
  }
  for (; row < a.rows; ++row)
    masks[row] = nonzeros_in_row(a.data + row * a.row_stride, a.columns, a.column_stride);
}

/// Sum s is vector s % kSums of row s / kSums.
template <std::size_t... Sum>
HWY_INLINE void add_rows(const StridedMatrix& a, std::size_t row, Mask mask, const float* panel,
                         bool starts, float* out, std::size_t out_stride,
                         std::index_sequence<Sum...> /*sums*/) {
  const Floats tag;
  const auto place = [=](std::size_t sum) {
    return out + sum / kSums * out_stride + sum % kSums * kLanes;
  };
  const float* const first = a.data + row * a.row_stride;
  const float* const last = first + (sizeof...(Sum) / kSums - 1) * a.row_stride;
  // NOLINTBEGIN(*-avoid-c-arrays): std::array is not for vectors.
  hn::Vec<Floats> sums[]{(starts ? hn::Zero(tag) : hn::LoadU(tag, place(Sum)))...};
  for (; mask != 0; mask &= mask - 1) {
    const auto k = static_cast<std::size_t>(std::countr_zero(mask));
    const hn::Vec<Floats> factors[]{hn::Set(tag, first[k * a.column_stride]),
                                    hn::Set(tag, last[k * a.column_stride])};
    const float* const terms = panel + k * kPanelColumns;
    ((sums[Sum] =
          hn::MulAdd(factors[Sum / kSums], hn::Load(tag, terms + Sum % kSums * kLanes), sums[Sum])),
     ...);
  }
  // NOLINTEND(*-avoid-c-arrays)
  (hn::StoreU(sums[Sum], tag, place(Sum)), ...);
}

/// Adds the product of a few columns of a, and as many rows of b, to `out`, or `starts` it so.
/// Meanwhile it fetches `coming`, since a ps has just written the weights from another core.
void add_product(StridedMatrix a, const StridedMatrix& b, std::span<const float> coming,
                 bool starts, float* out, std::size_t out_stride) {
  // NOLINTBEGIN(*-member-init): both are written before they are read.
  std::array<Mask, kMostRows> masks;
  alignas(64) std::array<float, kPanelRows * kPanelColumns> panel;
  // NOLINTEND(*-member-init)
  find_nonzeros(a, masks.data());
  const std::size_t turns =
      b.columns / kPanelColumns * std::max<std::size_t>(1, a.rows / kRowsAtOnce);
  const std::size_t lines_per_turn = (coming.size() / kLineFloats + turns - 1) / turns;
  std::size_t fetched = 0;
  for (std::size_t column = 0; column < b.columns; column += kPanelColumns) {
    for (std::size_t k = 0; k < a.columns; ++k) {
      for (std::size_t i = 0; i < kPanelColumns; i += kLanes) {
        hn::Store(hn::LoadU(Floats(), b.data + k * b.row_stride + column + i), Floats(),
                  panel.data() + k * kPanelColumns + i);
      }
    }
    std::size_t row = 0;
    for (; row + kRowsAtOnce <= a.rows; row += kRowsAtOnce) {
      for (std::size_t i = 0; i < lines_per_turn && fetched < coming.size();
           ++i, fetched += kLineFloats)
        __builtin_prefetch(&coming[fetched], 0, 2);
      add_rows(a, row, masks[row] | masks[row + kRowsAtOnce - 1], panel.data(), starts,
               out + row * out_stride + column, out_stride,
               std::make_index_sequence<kRowsAtOnce * kSums>());
    }
    if (row < a.rows) {
      add_rows(a, row, masks[row], panel.data(), starts, out + row * out_stride + column,
               out_stride, std::make_index_sequence<kSums>());
    }
  }
}

// By a sample, which the golden ratio spreads evenly over the rows and the columns.
bool has_enough_zeros(const StridedMatrix& a) {
  constexpr int kSample = 128;
  std::uint32_t turn = 0;
  int zeros = 0;
  for (std::size_t i = 0; i < kSample; ++i) {
    const std::size_t row = i * a.rows / kSample;
    const std::size_t column = std::uint64_t{turn += 0x9E3779B9U} * a.columns >> 32U;
    zeros += static_cast<int>(a.data[row * a.row_stride + column * a.column_stride] == 0);
  }
  return 3 * zeros >= kSample;
}

}  // namespace

bool skip_zeros(const StridedMatrix& a, const StridedMatrix& b, float* out,
                std::size_t out_stride) {
  if (b.columns % kPanelColumns != 0 || !has_enough_zeros(a)) return false;
  for (std::size_t row = 0; row < a.rows; row += kMostRows) {
    for (std::size_t k = 0; k < a.columns; k += kPanelRows) {
      const std::size_t depth = std::min(kPanelRows, a.columns - k);
      const std::size_t next = std::min(kPanelRows, a.columns - k - depth);
      const std::span coming = next == 0 ? std::span<const float>()
                                         : std::span(b.data + (k + depth) * b.row_stride,
                                                     (next - 1) * b.row_stride + b.columns);
      add_product({a.data + row * a.row_stride + k * a.column_stride,
                   std::min(kMostRows, a.rows - row), depth, a.row_stride, a.column_stride},
                  {b.data + k * b.row_stride, depth, b.columns, b.row_stride, 1}, coming, k == 0,
                  out + row * out_stride, out_stride);
    }
  }
  return true;
}

}  // namespace shardwell::train::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwell::train {

HWY_EXPORT(skip_zeros);

bool multiply_skipping_zeros(const StridedMatrix& a, const StridedMatrix& b, float* out,
                             std::size_t out_stride) {
  return HWY_DYNAMIC_DISPATCH(skip_zeros)(a, b, out, out_stride);
}

}  // namespace shardwell::train
#endif
