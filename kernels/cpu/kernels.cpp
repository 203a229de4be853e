#include "kernels/cpu/kernels.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "shardwell/cpu.h"

// Highway compiles this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After it:
#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace shardwell::kernels::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"
#include "kernels/rules.inc"

/// The first source is held by value, so that the loop keeps it in registers.
struct WeightedSum {
  explicit WeightedSum(std::span<const Source> sources) : first(sources.front()), all(sources) {}

  template <class Tag>
  [[nodiscard]] HWY_INLINE hn::Vec<Tag> at(Tag tag, std::size_t i) const {
    if (all.size() <= 2) {
      const auto term = hn::Set(tag, first.weight) * hn::LoadU(tag, first.data + i);
      return all.size() == 1 ? term : term + subtree<1>(tag, 1, i);
    }
    auto total = hn::Set(tag, -0.0F);  // Adding it changes nothing, not even the sign of a zero.
    for (std::size_t group = 0; group < all.size(); group += kGroupSize)
      total = total + subtree<kGroupSize>(tag, group, i);
    return total;
  }

  template <std::size_t Size, class Tag>
  [[nodiscard]] HWY_INLINE hn::Vec<Tag> subtree(Tag tag, std::size_t begin, std::size_t i) const {
    if constexpr (Size == 1) {
      return hn::Set(tag, all[begin].weight) * hn::LoadU(tag, all[begin].data + i);
    } else {
      const auto left = subtree<Size / 2>(tag, begin, i);
      const std::size_t middle = begin + Size / 2;
      return middle < all.size() ? left + subtree<Size / 2>(tag, middle, i) : left;
    }
  }

  Source first;
  std::span<const Source> all;
};

enum class Store : std::uint8_t { cached, non_temporal, preview };

/// Holds everything by value: a store through a float pointer could alias any reference.
template <class R, Store How>
struct Updater {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, std::size_t i) const {
    auto w = hn::LoadU(tag, parameters.weights + i);
    hn::Vec<Tag> s[kMaxSlots];  // NOLINT(*-avoid-c-arrays): as rules.inc takes them.
    for (int k = 0; k < R::kSlots; ++k) s[k] = hn::LoadU(tag, parameters.slots.data()[k] + i);
    guarded_update(rule, scale, limit, gradient.at(tag, i), w, s);
    if constexpr (How == Store::preview) {
      return hn::StoreU(w, tag, preview + i);
    } else if constexpr (How == Store::non_temporal &&
                         std::is_same_v<Tag, hn::ScalableTag<float>>) {
      hn::Stream(w, tag, parameters.weights + i);
    } else {
      hn::StoreU(w, tag, parameters.weights + i);
    }
    for (int k = 0; k < R::kSlots; ++k) hn::StoreU(s[k], tag, parameters.slots.data()[k] + i);
  }

  R rule;
  WeightedSum gradient;
  float scale = 1;
  float limit = 0;
  Parameters parameters;
  float* preview = nullptr;
};

struct Summer {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, std::size_t i) const {
    hn::StoreU(sources.at(tag, first + i), tag, out + i);
  }

  WeightedSum sources;
  std::size_t first = 0;
  float* out = nullptr;
};

struct ByteWidener {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, std::size_t i) const {
    const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Tag>(), values + i);
    const auto words = hn::PromoteTo(hn::RebindToSigned<Tag>(), bytes);
    hn::StoreU(hn::ConvertTo(tag, words) * hn::Set(tag, scale), tag, out + i);
  }

  const std::uint8_t* values = nullptr;
  float scale = 1;
  float* out = nullptr;
};

template <class R>
HWY_NOINLINE void apply_rule(const R& rule, const Gradient& gradient, const Parameters& parameters,
                             std::size_t count, std::size_t first) {
  const WeightedSum sum(gradient.sources);
  if (parameters.bypasses_cache &&
      reinterpret_cast<std::uintptr_t>(parameters.weights + first) % 64 == 0) {
    for_each_vector(
        count,
        Updater<R, Store::non_temporal>{rule, sum, gradient.scale, gradient.limit, parameters},
        first);
    hwy::FlushStream();
  } else {
    for_each_vector(
        count, Updater<R, Store::cached>{rule, sum, gradient.scale, gradient.limit, parameters},
        first);
  }
}

void apply(const Rule& rule, const Gradient& gradient, const Parameters& parameters,
           std::size_t count, std::size_t first) {
  std::visit([&](const auto& chosen) { apply_rule(chosen, gradient, parameters, count, first); },
             rule);
}

template <class R>
HWY_NOINLINE void preview_rule(const R& rule, const Gradient& gradient,
                               const Parameters& parameters, std::span<float> out) {
  for_each_vector(out.size(),
                  Updater<R, Store::preview>{rule, WeightedSum(gradient.sources), gradient.scale,
                                             gradient.limit, parameters, out.data()});
}

void preview(const Rule& rule, const Gradient& gradient, const Parameters& parameters,
             std::span<float> out) {
  std::visit([&](const auto& chosen) { preview_rule(chosen, gradient, parameters, out); }, rule);
}

void sum(std::span<const Source> sources, std::span<float> out) {
  for_each_vector(out.size(), Summer{WeightedSum(sources), 0, out.data()});
}

// Sixteen running sums whatever the vector width, so that every CPU adds in the same order. They
// are emptied into a double after each short run, which bounds the rounding error.
double squared_norm(std::span<const Source> sources, std::size_t first, std::size_t count) {
  constexpr std::size_t kSums = 16;
  constexpr std::size_t kRun = 1024;
  const hn::CappedTag<float, kSums> tag;
  double total = 0;
  for (std::size_t done = 0; done < count; done += kRun) {
    const std::size_t length = std::min(kRun, count - done);
    const std::size_t padded = (length + kSums - 1) / kSums * kSums;
    alignas(64) std::array<float, kRun> run;  // NOLINT(*-member-init): written next.
    for_each_vector(length, Summer{WeightedSum(sources), first + done, run.data()});
    std::fill(run.data() + length, run.data() + padded, 0.0F);

    alignas(64) std::array<float, kSums> sums{};
    for (std::size_t lane = 0; lane < kSums; lane += hn::Lanes(tag)) {
      auto squares = hn::Zero(tag);
      for (std::size_t i = lane; i < padded; i += kSums) {
        const auto value = hn::Load(tag, run.data() + i);
        squares = squares + value * value;
      }
      hn::Store(squares, tag, sums.data() + lane);
    }
    for (const float partial : sums) total += static_cast<double>(partial);
  }
  return total;
}

enum class Copy : std::uint8_t { none, cached, non_temporal };

// Without their sign, floats order as their bit patterns do, with NaN above infinity.
template <Copy How>
std::int32_t peak_bits(std::span<const float> values, [[maybe_unused]] float* to) {
  constexpr std::int32_t kUnsigned = 0x7FFFFFFF;
  const hn::ScalableTag<float> floats;
  const hn::ScalableTag<std::int32_t> bits;
  auto peaks = hn::Zero(bits);
  std::size_t i = 0;
  for (; i + hn::Lanes(floats) <= values.size(); i += hn::Lanes(floats)) {
    const auto vector = hn::LoadU(floats, values.data() + i);
    if constexpr (How == Copy::cached) hn::StoreU(vector, floats, to + i);
    if constexpr (How == Copy::non_temporal) hn::Stream(vector, floats, to + i);
    peaks = hn::Max(peaks, hn::And(hn::BitCast(bits, vector), hn::Set(bits, kUnsigned)));
  }
  std::int32_t peak = hn::GetLane(hn::MaxOfLanes(bits, peaks));
  for (; i < values.size(); ++i) {
    std::int32_t value = 0;
    std::memcpy(&value, values.data() + i, sizeof value);
    if constexpr (How != Copy::none) std::memcpy(to + i, &value, sizeof value);
    peak = std::max(peak, value & kUnsigned);
  }
  return peak;
}

float largest_magnitude(std::span<const float> values) {
  return std::bit_cast<float>(peak_bits<Copy::none>(values, nullptr));
}

std::size_t bytes_to_next_line(const void* address) {
  return (0 - reinterpret_cast<std::uintptr_t>(address)) % 64;
}

// By bytes, since the weights of a mapped safetensors file may not be aligned to a float.
void stream(std::span<const std::uint8_t> from, std::uint8_t* to) {
  const hn::ScalableTag<std::uint8_t> bytes;
  std::size_t i = std::min(from.size(), bytes_to_next_line(to));
  std::copy_n(from.data(), i, to);
  for (; i + hn::Lanes(bytes) <= from.size(); i += hn::Lanes(bytes))
    hn::Stream(hn::LoadU(bytes, from.data() + i), bytes, to + i);
  std::ranges::copy(from.subspan(i), to + i);
  hwy::FlushStream();
}

float copy_with_peak(std::span<const float> from, float* to, bool non_temporal) {
  if (!non_temporal) return std::bit_cast<float>(peak_bits<Copy::cached>(from, to));
  const std::size_t unaligned = std::min(from.size(), bytes_to_next_line(to) / sizeof(float));
  const std::int32_t peak =
      std::max(peak_bits<Copy::cached>(from.first(unaligned), to),
               peak_bits<Copy::non_temporal>(from.subspan(unaligned), to + unaligned));
  hwy::FlushStream();
  return std::bit_cast<float>(peak);
}

void widen_bytes(std::span<const std::uint8_t> values, float scale, float* out) {
  for_each_vector(values.size(), ByteWidener{values.data(), scale, out});
}

std::string_view simd() {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3  // Better targets have lower numbers.
  return "avx512";
#elif HWY_TARGET == HWY_AVX2
  return "avx2";
#elif HWY_ARCH_ARM && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
  return "neon";
#else
  return "baseline";
#endif
}

}  // namespace shardwell::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwell::kernels {

HWY_EXPORT(apply);
HWY_EXPORT(preview);
HWY_EXPORT(sum);
HWY_EXPORT(squared_norm);
HWY_EXPORT(largest_magnitude);
HWY_EXPORT(stream);
HWY_EXPORT(copy_with_peak);
HWY_EXPORT(widen_bytes);
HWY_EXPORT(simd);

void apply(const Rule& rule, const Gradient& gradient, const Parameters& parameters,
           std::size_t count, std::size_t first) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(apply)(rule, gradient, parameters, count, first);
}

void preview(const Rule& rule, const Gradient& gradient, const Parameters& parameters,
             std::span<float> out) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(preview)(rule, gradient, parameters, out);
}

void sum(std::span<const Source> sources, std::span<float> out) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(sum)(sources, out);
}

double squared_norm(std::span<const Source> sources, std::size_t first, std::size_t count) {
  const FlushDenormals flush;
  return HWY_DYNAMIC_DISPATCH(squared_norm)(sources, first, count);
}

float largest_magnitude(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(largest_magnitude)(values);
}

void copy(std::span<const float> from, float* to, bool non_temporal) {
  const std::span bytes(reinterpret_cast<const std::uint8_t*>(from.data()), from.size_bytes());
  auto* const target = reinterpret_cast<std::uint8_t*>(to);
  if (non_temporal) return HWY_DYNAMIC_DISPATCH(stream)(bytes, target);
  std::ranges::copy(bytes, target);
}

float copy_with_peak(std::span<const float> from, float* to, bool non_temporal) {
  return HWY_DYNAMIC_DISPATCH(copy_with_peak)(from, to, non_temporal);
}

void widen_bytes(std::span<const std::uint8_t> values, float scale, float* out) {
  HWY_DYNAMIC_DISPATCH(widen_bytes)(values, scale, out);
}

namespace {
std::string_view chosen_simd() { return HWY_DYNAMIC_DISPATCH(simd)(); }
}  // namespace

}  // namespace shardwell::kernels

std::string_view shardwell::simd() { return kernels::chosen_simd(); }
#endif
