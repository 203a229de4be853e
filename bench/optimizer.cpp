// Bytes read and written a second by each fused optimizer, beside memcpy, on one core.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/kernels.h"
#include "shardwell/cpu.h"
#include "store/optimizers.h"
#include "store/page_buffer.h"

namespace shardwell::bench {
namespace {

constexpr std::size_t kCount = std::size_t{1} << 26U;  // Far more than any cache holds.
constexpr std::int64_t kBytes = kCount * sizeof(float);

store::PageBuffer filled(float value) {
  store::PageBuffer pages(kBytes);
  std::ranges::fill(pages.as<float>(), value);
  return pages;
}

void copy(benchmark::State& state) {
  const store::PageBuffer from = filled(1);
  const store::PageBuffer to = filled(2);
  while (state.KeepRunning()) {
    std::memcpy(to.data(), from.data(), kBytes);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * 2 * kBytes);
}

void update(benchmark::State& state, const Optimizer& optimizer) {
  const kernels::Rule rule = store::rule_for({optimizer, {}}, 100, 100);
  const store::PageBuffer gradient = filled(0.01F);
  const store::PageBuffer weights = filled(1);
  const std::array slots{filled(0.1F), filled(0.1F)};
  const kernels::Source source{gradient.as<float>().data()};
  const kernels::Parameters parameters{weights.as<float>().data(),
                                       {slots[0].as<float>().data(), slots[1].as<float>().data()}};
  while (state.KeepRunning()) kernels::apply(rule, {{&source, 1}}, parameters, kCount);
  // The gradient is read; the weights and each slot are read and written.
  state.SetBytesProcessed(state.iterations() * (3 + 2 * kernels::slot_count(rule)) * kBytes);
}

BENCHMARK(copy)->Name("memcpy");
BENCHMARK_CAPTURE(update, sgd, Sgd{});
BENCHMARK_CAPTURE(update, momentum, Momentum{});
BENCHMARK_CAPTURE(update, adam, Adam{});
BENCHMARK_CAPTURE(update, adagrad, Adagrad{});
BENCHMARK_CAPTURE(update, rmsprop, RmsProp{});
BENCHMARK_CAPTURE(update, ftrl, Ftrl{});

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::AddCustomContext("simd", std::string(shardwell::simd()));
  benchmark::RunSpecifiedBenchmarks();
}
