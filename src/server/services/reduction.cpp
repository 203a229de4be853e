#include "server/services/reduction.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

namespace shardwell::server {
namespace {

template <class T, class Combine>
void combine_all(std::span<std::byte> total, std::span<const std::byte> next, Combine combine) {
  for (std::size_t i = 0; i < total.size() / sizeof(T); ++i) {
    T a{};
    T b{};
    std::memcpy(&a, total.data() + i * sizeof(T), sizeof a);
    std::memcpy(&b, next.data() + i * sizeof(T), sizeof b);
    a = combine(a, b);
    std::memcpy(total.data() + i * sizeof(T), &a, sizeof a);
  }
}

/// Sums are taken in `Sum`, so that integers wrap around.
template <class T, class Sum = T>
void reduce_as(std::span<std::byte> total, std::span<const std::byte> next, Reduction reduction) {
  if (reduction == Reduction::sum) return combine_all<Sum>(total, next, std::plus());
  combine_all<T>(total, next, [reduction](T a, T b) {
    const bool is_better = reduction == Reduction::min ? b < a : b > a;
    return is_better || std::isnan(b) ? b : a;
  });
}

}  // namespace

void reduce_into(std::span<std::byte> total, std::span<const std::byte> next,
                 const wire::Collective& collective) {
  switch (collective.element) {
    case wire::ElementType::float32:
      return reduce_as<float>(total, next, collective.reduction);
    case wire::ElementType::float64:
      return reduce_as<double>(total, next, collective.reduction);
    default:
      return reduce_as<std::int64_t, std::uint64_t>(total, next, collective.reduction);
  }
}

}  // namespace shardwell::server
