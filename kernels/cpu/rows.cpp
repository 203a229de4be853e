// The kernels for rows that lie scattered in memory.

#include <algorithm>
#include <type_traits>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "shardwell/cpu.h"

// Highway compiles this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwell::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/cpu/lanes.inc"
#include "kernels/rules.inc"

constexpr std::size_t kRowsAhead = 16;

/// Calls `use` with the width, as a constant if it is that of a linear model or of one or two
/// cache lines. The loop over a row is then unrolled.
template <class Use>
HWY_INLINE void with_width(std::size_t width, Use use) {
  if (width == 1) return use(std::integral_constant<std::size_t, 1>());
  if (width == 16) return use(std::integral_constant<std::size_t, 16>());
  if (width == 32) return use(std::integral_constant<std::size_t, 32>());
  use(width);
}

/// The hardware takes over on longer rows.
HWY_INLINE void prefetch(const float* row, std::size_t floats) {
  floats = std::min<std::size_t>(floats, 64);
  for (std::size_t i = 0; i < floats; i += 16) __builtin_prefetch(row + i);
  __builtin_prefetch(row + floats - 1);
}

struct Copier {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, std::size_t i) const {
    hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
  }

  const float* from;
  float* to;
};

struct Accumulator {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, std::size_t i) const {
    const auto term = hn::Set(tag, source.weight) * hn::LoadU(tag, source.data + i);
    hn::StoreU(hn::LoadU(tag, total + i) + term, tag, total + i);
  }

  Source source;
  float* total = nullptr;
};

HWY_INLINE float weight_of(const Bags& bags, std::size_t entry) {
  return bags.weights.empty() ? 1 : bags.weights[entry];
}

/// Adds up `kGroupSize` partial sums in a fixed tree, and leaves them as zeros.
struct TreeAdder {
  template <class Tag>
  HWY_INLINE auto take(Tag tag, std::size_t part, std::size_t i) const {
    float* const at = parts + part * width + i;
    const auto sum = hn::LoadU(tag, at);
    hn::StoreU(hn::Zero(tag), tag, at);
    return sum;
  }

  template <class Tag>
  HWY_INLINE auto take_four(Tag tag, std::size_t first, std::size_t i) const {
    return (take(tag, first, i) + take(tag, first + 1, i)) +
           (take(tag, first + 2, i) + take(tag, first + 3, i));
  }

  template <class Tag>
  HWY_INLINE void operator()(Tag tag, std::size_t i) const {
    hn::StoreU(take_four(tag, 0, i) + take_four(tag, 4, i), tag, out + i);
  }

  float* parts = nullptr;
  std::size_t width = 0;
  float* out = nullptr;
};

template <class R>
struct RowUpdater {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, std::size_t i) const {
    float* const at = target.row + i;
    auto w = hn::LoadU(tag, at);
    hn::Vec<Tag> s[kMaxSlots];  // NOLINT(*-avoid-c-arrays): as rules.inc takes them.
    for (int k = 0; k < R::kSlots; ++k) s[k] = hn::LoadU(tag, at + (k + 1) * stride);
    guarded_update(rule, scale, limit, hn::LoadU(tag, target.gradient + i), w, s);
    hn::StoreU(w, tag, at);
    for (int k = 0; k < R::kSlots; ++k) hn::StoreU(s[k], tag, at + (k + 1) * stride);
  }

  R rule;
  float scale = 1;
  float limit = 0;
  RowUpdate target;
  std::ptrdiff_t stride = 0;
};

template <class R>
HWY_NOINLINE void update_rows(const R rule, float scale, float limit,
                              std::span<const RowUpdate> rows, std::size_t width) {
  const auto stride = static_cast<std::ptrdiff_t>(width);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + kRowsAhead < rows.size()) prefetch(rows[i + kRowsAhead].row, (1 + R::kSlots) * width);
    for_each_vector(width, RowUpdater<R>{rule, scale, limit, rows[i], stride});
  }
}

// The sum of squares is taken element by element, so that every CPU adds in the same order.
void update_rowwise(const AdagradRule& rule, float scale, float limit,
                    std::span<const RowUpdate> rows, std::size_t width) {
  const hn::CappedTag<float, 1> one;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + kRowsAhead < rows.size()) prefetch(rows[i + kRowsAhead].row, width + 1);
    float* const row = rows[i].row;
    auto squares = hn::Zero(one);
    for (std::size_t j = 0; j < width; ++j) {
      const auto g = bounded(scale, limit, hn::LoadU(one, rows[i].gradient + j));
      squares = squares + rowwise_square(rule, g, hn::LoadU(one, row + j));
    }
    auto state = hn::LoadU(one, row + width);
    const auto lr = rowwise_rate(rule, squares / hn::Set(one, static_cast<float>(width)), state);
    hn::StoreU(state, one, row + width);
    for_each_vector(
        width, RowUpdater<SgdRule>{{hn::GetLane(lr), rule.weight_decay}, scale, limit, rows[i], 0});
  }
}

}  // namespace

void gather_rows(std::span<const float* const> rows, std::size_t floats, float* out) {
  with_width(floats, [=](auto width) HWY_ATTR {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (i + kRowsAhead < rows.size()) prefetch(rows[i + kRowsAhead], width);
      for_each_vector(width, Copier{rows[i], out + i * width});
    }
  });
}

void pick_rows(const float* rows, std::span<const std::uint32_t> numbers, std::size_t floats,
               float* out) {
  with_width(floats, [=](auto width) HWY_ATTR {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (width > 1 && i + kRowsAhead < numbers.size())
        prefetch(rows + numbers[i + kRowsAhead] * width, width);
      for_each_vector(width, Copier{rows + numbers[i] * width, out + i * width});
    }
  });
}

void add_rows(Source rows, std::span<const std::uint32_t> numbers, std::size_t floats,
              float* sums) {
  with_width(floats, [=](auto width) HWY_ATTR {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (width > 1 && i + kRowsAhead < numbers.size())
        prefetch(sums + numbers[i + kRowsAhead] * width, width);
      for_each_vector(width,
                      Accumulator{{rows.data + i * width, rows.weight}, sums + numbers[i] * width});
    }
  });
}

void pool_rows(const float* rows, std::span<const std::uint64_t> keys, const Bags& bags,
               std::size_t floats, float* out) {
  std::vector<float> parts(kGroupSize * floats);
  with_width(floats, [=, parts = parts.data()](auto width) HWY_ATTR {
    std::size_t entry = 0;
    for (std::size_t bag = 0; bag < bags.ends.size(); ++bag) {
      const std::size_t end = bags.ends[bag];
      float* const sum = out + bag * width;
      const bool needs_tree = end - entry > 2;  // Two terms have the same sum in any order.
      if (!needs_tree) std::fill_n(sum, std::size_t{width}, 0.0F);
      for (; entry < end; ++entry) {
        if (width > 1 && entry + kRowsAhead < bags.numbers.size())
          prefetch(rows + bags.numbers[entry + kRowsAhead] * width, width);
        const std::size_t number = bags.numbers[entry];
        for_each_vector(width,
                        Accumulator{{rows + number * width, weight_of(bags, entry)},
                                    needs_tree ? parts + (keys[number] >> 61U) * width : sum});
      }
      if (needs_tree) for_each_vector(width, TreeAdder{parts, width, sum});
    }
  });
}

void spread_rows(const float* gradients, const Bags& bags, std::size_t floats, float* sums) {
  with_width(floats, [=](auto width) HWY_ATTR {
    std::size_t entry = 0;
    for (std::size_t bag = 0; bag < bags.ends.size(); ++bag) {
      for (; entry < bags.ends[bag]; ++entry) {
        if (width > 1 && entry + kRowsAhead < bags.numbers.size())
          prefetch(sums + bags.numbers[entry + kRowsAhead] * width, width);
        for_each_vector(width, Accumulator{{gradients + bag * width, weight_of(bags, entry)},
                                           sums + bags.numbers[entry] * width});
      }
    }
  });
}

void apply_rows(const Rule& rule, bool rowwise, float scale, float limit,
                std::span<const RowUpdate> rows, std::size_t width) {
  if (const auto* adagrad = std::get_if<AdagradRule>(&rule); adagrad != nullptr && rowwise) {
    return update_rowwise(*adagrad, scale, limit, rows, width);
  }
  std::visit([&](const auto& chosen) { update_rows(chosen, scale, limit, rows, width); }, rule);
}

}  // namespace shardwell::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwell::kernels {

HWY_EXPORT(gather_rows);
HWY_EXPORT(pick_rows);
HWY_EXPORT(add_rows);
HWY_EXPORT(pool_rows);
HWY_EXPORT(spread_rows);
HWY_EXPORT(apply_rows);

void gather_rows(std::span<const float* const> rows, std::size_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(gather_rows)(rows, width, out);
}

void pick_rows(const float* rows, std::span<const std::uint32_t> numbers, std::size_t width,
               float* out) {
  HWY_DYNAMIC_DISPATCH(pick_rows)(rows, numbers, width, out);
}

void add_rows(Source rows, std::span<const std::uint32_t> numbers, std::size_t width, float* sums) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(add_rows)(rows, numbers, width, sums);
}

void pool_rows(const float* rows, std::span<const std::uint64_t> keys, const Bags& bags,
               std::size_t width, float* out) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(pool_rows)(rows, keys, bags, width, out);
}

void spread_rows(const float* gradients, const Bags& bags, std::size_t width, float* sums) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(spread_rows)(gradients, bags, width, sums);
}

void apply_rows(const Rule& rule, bool rowwise, float scale, float limit,
                std::span<const RowUpdate> rows, std::size_t width) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(apply_rows)(rule, rowwise, scale, limit, rows, width);
}

}  // namespace shardwell::kernels
#endif
