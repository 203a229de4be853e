#include "server/optimizer_state.h"

#include <fmt/format.h>

#include "store/optimizers.h"
#include "wire/archive.h"

namespace shardwell::server {
namespace {

template <class Shard>
wire::Reply::Body swap_in(Shard& shard, ServedVariable& variable,
                          const wire::AccessOptimizerState& swap) {
  if (swap.chunk >= shard.layout().chunks()) wire::malformed();
  const store::ElementRange range = shard.layout().chunk(swap.chunk);
  const auto count = static_cast<std::size_t>(store::slot_count(variable.config));
  wire::OptimizerStateChunk answer{variable.updates};
  if (!swap.replacement) {
    const store::DenseImage image = shard.image();
    for (std::size_t k = 1; k <= count; ++k) {
      const std::span<float> slot = answer.slots.emplace_back(range.size());
      image.arrays.at(k).read((range.begin - shard.layout().range().begin) * sizeof(float),
                              std::as_writable_bytes(slot));
    }
    return answer;
  }

  const auto& [updates, slots] = *swap.replacement;
  const auto fits = [&](const std::vector<float>& slot) { return slot.size() == range.size(); };
  if (slots.size() != count || !std::ranges::all_of(slots, fits)) {
    return wire::Refused{fmt::format("\"{}\" was given {} slots of state, but its {} keeps {}",
                                     variable.name, slots.size(),
                                     store::name_of(variable.config.optimizer), count)};
  }
  for (std::size_t k = 0; k < count; ++k) shard.restore(k + 1, range.begin, slots[k]);
  answer.updates = variable.updates = updates;
  ++variable.revision;
  return answer;
}

}  // namespace

wire::Reply::Body swap_state(ServedVariable& variable, const wire::AccessOptimizerState& swap) {
  auto* const on_gpu = std::get_if<store::GpuShard>(&variable.shard);
  return on_gpu != nullptr ? swap_in(*on_gpu, variable, swap)
                           : swap_in(variable.dense(), variable, swap);
}

}  // namespace shardwell::server
