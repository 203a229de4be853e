#include "server/update/dense_aggregator.h"

#include <algorithm>
#include <utility>

namespace shardwell::server {

bool DenseAggregator::advance() {
  bool progressed = fetcher_.advance();
  for (std::uint64_t started = 0; started < store::kChunkElements && fetcher_.accepting();) {
    const auto next = std::ranges::find_if(running_, &Running::wants_more);
    if (next == running_.end()) break;
    started += start_next_chunk(*next);
    running_.splice(running_.end(), running_, next);
    progressed = true;
  }
  return finish_one() || progressed;
}

std::uint64_t DenseAggregator::start_next_chunk(Running& running) {
  const std::uint32_t index = running.input;
  const std::uint32_t chunk = running.chunk;
  const DenseInput& input = running.aggregation.inputs[index];
  if (++running.chunk == input.layout.chunks()) {
    ++running.input;
    running.chunk = 0;
  }

  const store::ElementRange range = input.layout.chunk(chunk);
  bytes_in_ += range.size() * sizeof(float) * input.parts.size();
  running.open += range.size();
  fetcher_.gather(input.variable, range, input.parts, [&running, index, chunk](auto sources) {
    if (!sources.empty()) running.aggregation.use(index, chunk, sources);
    running.open -= running.aggregation.inputs[index].layout.chunk(chunk).size();
  });
  return range.size();
}

bool DenseAggregator::finish_one() {
  const auto finished = std::ranges::find_if(
      running_, [](const Running& running) { return running.all_started() && running.open == 0; });
  if (finished == running_.end()) return false;
  const auto done = std::move(finished->aggregation.done);
  running_.erase(finished);
  done();
  return true;
}

}  // namespace shardwell::server
