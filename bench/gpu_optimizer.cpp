// Fused Adam on 256M parameters, as one tensor and as 1,024, beside a copy within the GPU.
// Rates count the bytes that are read and written.

#include <fmt/format.h>

#include <array>

#include "bench/gpu.h"
#include "bench/timing.h"
#include "device/launch.h"
#include "store/optimizers.h"

namespace shardwell::bench {
namespace {

void measure() {
  constexpr std::size_t kCalls = 20;
  device::Gpu gpu(0);
  const device::Stream stream = gpu.make_stream();
  const std::size_t size = rehearses(gpu) ? kRehearsalElements : std::size_t{256} << 20U;
  std::array<device::Memory, 4> arrays;
  for (device::Memory& array : arrays) {
    array = gpu.allocate(size * sizeof(float));
    stream.fill(device::as<float>(array), 0.01F, size);
  }
  const auto at = [&](std::size_t array, std::size_t i) {
    return device::as<float>(arrays.at(array)) + i;
  };
  const auto seconds = [&](const auto& queue) {
    return seconds_per_call(1,
                            [&] {
                              for (std::size_t call = 0; call < kCalls; ++call) queue();
                              stream.synchronize();
                            }) /
           kCalls;
  };

  device::UpdateBatcher batcher(stream);
  const kernels::Rule rule = store::rule_for({Adam{}, {}}, 1, 1);
  const auto adam = [&](std::size_t tensors) {
    return seconds([&, each = size / tensors] {
      for (std::size_t i = 0; i + each <= size; i += each) {
        batcher.add({rule, 1, INFINITY, at(0, i), {at(1, i), at(2, i), nullptr}},
                    std::array{device::Source{at(3, i)}}, each);
      }
      batcher.flush();
    });
  };
  const double whole = adam(1);
  const double split = adam(rehearses(gpu) ? 4 : 1024);
  const double copy = seconds([&] { stream.copy(at(0, 0), at(1, 0), size * sizeof(float)); });

  if (rehearses(gpu)) return fmt::print("figures: {{}}\n");
  const double gigabytes = static_cast<double>(size * sizeof(float)) / 1e9;
  fmt::print(
      R"(figures: {{"copy GB/s": {:.0f}, "Adam GB/s": {:.0f}, "Adam ms": {:.3f}, "Adam ms, 1,024 tensors": {:.3f}}})"
      "\n",
      2 * gigabytes / copy, 7 * gigabytes / whole, 1e3 * whole, 1e3 * split);
}

}  // namespace
}  // namespace shardwell::bench

int main() try { shardwell::bench::measure(); } catch (const shardwell::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
