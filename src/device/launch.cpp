#include "device/launch.h"

#include <vector>

#include "kernels/summation.h"

namespace shardwell::device {

// In each later launch the running sum fills the first group, padded with weights of 0. That
// changes no bit.
void sum(const Stream& stream, std::span<const Source> sources, float* out, std::uint64_t count) {
  KernelBatcher<kernels::cuda::Sum> batcher(stream);
  std::vector<Source> some;
  for (const Source& source : sources) {
    some.push_back(source);
    if (some.size() < kMostSources && &source != &sources.back()) continue;
    batcher.add({out}, some, count);
    batcher.flush();
    some.assign(kernels::kGroupSize, {out, 0});
    some.front().weight = 1;
  }
}

void UpdateBatcher::add(const kernels::cuda::Update<kernels::Rule>& update,
                        std::span<const Source> sources, std::uint64_t count) {
  const auto add_to_its_own = [&]<class Rule>(const Rule& rule) {
    using Own = KernelBatcher<kernels::cuda::Update<Rule>>;
    auto& batcher = std::get<std::unique_ptr<Own>>(batchers_.by_rule);
    if (!batcher) batcher = std::make_unique<Own>(stream_);
    kernels::cuda::Update<Rule> work{rule, update.scale,   update.limit, update.weights,
                                     {},   update.rounded, update.veto};
    std::ranges::copy(update.slots, work.slots);
    batcher->add(work, sources, count);
  };
  std::visit(add_to_its_own, update.rule);
}

void UpdateBatcher::flush() {
  std::apply([](auto&... batcher) { ((batcher ? batcher->flush() : void()), ...); },
             batchers_.by_rule);
}

}  // namespace shardwell::device
