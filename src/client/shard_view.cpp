#include "client/shard_view.h"

#include <algorithm>

#include "client/variable.h"

namespace shardwell::client {

ShardView::ShardView(const wire::JobContext& context, const DeclaredVariable& variable) {
  const std::size_t bytes = variable.size * sizeof(float);
  const auto first_value = [](const DeclaredVariable::Shard& shard) {
    return wire::advanced(shard.address, shard.layout.value_offset(shard.layout.range().begin));
  };
  const auto mapped = [&](const DeclaredVariable::Shard& shard) {
    return context.port.map(context.roster.ps()[shard.ps], first_value(shard),
                            shard.layout.range().size() * sizeof(float));
  };
  if (!std::ranges::all_of(variable.shards, mapped)) return;
  if (variable.shards.size() == 1) {
    values_ = {reinterpret_cast<const float*>(mapped(variable.shards.front())), variable.size};
    return;
  }
  if (bytes < store::PageBuffer::kMapFrom) return;

  joined_ = store::PageBuffer(bytes);
  const bool is_whole = std::ranges::all_of(variable.shards, [&](const auto& shard) {
    const store::ElementRange range = shard.layout.range();
    return join(context.port, context.roster.ps()[shard.ps], first_value(shard),
                std::as_writable_bytes(joined_.as<float>().subspan(range.begin, range.size())));
  });
  if (is_whole) {
    values_ = joined_.as<float>();
  } else {
    joined_ = {};
  }
}

bool ShardView::join(wire::Port& port, wire::Rank owner, wire::Address address,
                     std::span<std::byte> part) {
  const std::byte* const source = port.map(owner, address, part.size());
  const std::size_t page = store::page_bytes();
  const auto to_next_page = [page](const std::byte* at) {
    return (0 - reinterpret_cast<std::uintptr_t>(at)) % page;
  };
  const bool lines_up = to_next_page(source) == to_next_page(part.data());
  const std::size_t begin = lines_up ? std::min(part.size(), to_next_page(source)) : part.size();
  const std::size_t end = begin + (part.size() - begin) / page * page;
  copies_.push_back({{source, begin}, part.data()});
  copies_.push_back({{source + end, part.size() - end}, part.data() + end});
  return begin == end ||
         port.alias(owner, wire::advanced(address, begin), part.subspan(begin, end - begin));
}

std::span<const float> ShardView::read() const {
  for (const auto& [from, to] : copies_) std::ranges::copy(from, to);
  return values_;
}

}  // namespace shardwell::client
