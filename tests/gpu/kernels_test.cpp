// The GPU's kernels give the bits of the CPU's.

#include <bit>
#include <cmath>
#include <deque>
#include <numeric>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/widen.h"
#include "store/optimizers.h"
#include "tests/gpu/fixture.h"
#include "tests/support/optimizers.h"

namespace shardwell::test {
namespace {

using kernels::Format;
using Floats = std::vector<float>;

std::vector<std::uint32_t> bits_of(const Floats& values) {
  std::vector<std::uint32_t> bits(values.size());
  std::ranges::transform(values, bits.begin(),
                         [](float value) { return std::bit_cast<std::uint32_t>(value); });
  return bits;
}

class GpuKernels : public WithGpu {
 protected:
  /// The same workers' gradients on both sides.
  struct Sources {
    std::vector<kernels::Source> cpu;
    std::vector<device::Source> gpu;
  };

  /// Weights and state on both sides.
  struct Shard {
    std::vector<Floats> cpu;
    std::vector<OnGpu<>> gpu;
  };

  void add(Sources& sources, const Floats& values, float weight, std::size_t offset = 0) {
    sources.cpu.push_back({on_host_.emplace_back(values).data(), weight});
    sources.gpu.push_back({wide_.emplace_back(stream_, values, offset).data(), weight});
  }

  void add(Sources& sources, const std::vector<std::uint16_t>& values, Format format, float weight,
           std::size_t offset = 0) {
    kernels::widen(format, values.data(), on_host_.emplace_back(values.size()));
    sources.cpu.push_back({on_host_.back().data(), weight});
    sources.gpu.push_back({narrow_.emplace_back(stream_, values, offset).data(), weight, format});
  }

  /// Takes the formats in turn. All magnitudes are below 2.
  Sources random_sources(std::size_t count, std::size_t size, std::size_t offset = 0) {
    Sources sources;
    for (std::size_t k = 0; k < count; ++k) {
      const float weight = 1 / static_cast<float>(k + 3);
      std::vector<std::uint16_t> narrow(size);
      for (std::uint16_t& bits : narrow) bits = random_.bits() & 0xBFFFU;
      k % 3 == 0 ? add(sources, random_.floats(size), weight, offset)
                 : add(sources, narrow, static_cast<Format>(k % 3), weight, offset);
    }
    return sources;
  }

  Shard random_shard(const kernels::Rule& rule, std::size_t size, std::size_t offset = 0) {
    Shard shard{{random_.floats(size)}, {}};
    shard.cpu.resize(1 + static_cast<std::size_t>(kernels::slot_count(rule)), Floats(size));
    for (const Floats& array : shard.cpu) shard.gpu.emplace_back(stream_, array, offset);
    return shard;
  }

  void update(Shard& shard, const kernels::Rule& rule, const Sources& sources, float scale,
              float limit) {
    kernels::Parameters parameters{shard.cpu[0].data()};
    kernels::cuda::Update<kernels::Rule> work{rule, scale, limit, shard.gpu[0].data(), {}};
    for (std::size_t k = 1; k < shard.cpu.size(); ++k) {
      parameters.slots.at(k - 1) = shard.cpu[k].data();
      work.slots[k - 1] = shard.gpu[k].data();
    }
    kernels::apply(rule, {sources.cpu, scale, limit}, parameters, shard.cpu[0].size());
    batcher_.add(work, sources.gpu, shard.cpu[0].size());
  }

  static bool agree(const Shard& shard) {
    return std::ranges::equal(shard.cpu, shard.gpu, {}, bits_of,
                              [](const OnGpu<>& array) { return bits_of(array.read()); });
  }

  device::UpdateBatcher batcher_{stream_};

 private:
  std::deque<Floats> on_host_;
  std::deque<OnGpu<>> wide_;
  std::deque<OnGpu<std::uint16_t>> narrow_;
};

TEST_F(GpuKernels, EveryOptimizerAtEverySizeAndAlignment) {
  for (const Optimizer& optimizer : every_optimizer()) {
    const store::OptimizerConfig config{optimizer, {}};
    for (const std::size_t size : {1U, 3U, 4U, 5U, 1023U, 2048U, 2049U, 4099U}) {
      for (const auto& [shard_offset, source_offset] :
           {std::pair{0U, 0U}, {1U, 0U}, {0U, 2U}, {3U, 1U}}) {
        Shard shard = random_shard(store::rule_for(config, 1, 1), size, shard_offset);
        for (std::uint64_t step = 1; step <= 3; ++step) {
          update(shard, store::rule_for(config, step, step),
                 random_sources(step, size, source_offset), 0.7F, step == 2 ? 0.1F : INFINITY);
          batcher_.flush();
        }
        ASSERT_TRUE(agree(shard)) << store::name_of(optimizer) << ", " << size << " at "
                                  << shard_offset << " from " << source_offset;
      }
    }
  }
}

TEST_F(GpuKernels, HundredsOfTensorsUnderAllRulesAtOnce) {
  std::vector<kernels::Rule> rules{kernels::AssignRule{}, kernels::AddRule{}};
  for (const Optimizer& optimizer : every_optimizer())
    rules.push_back(store::rule_for({optimizer, {}}, 1, 1));
  std::deque<Shard> shards;
  for (std::size_t i = 0; i < 600; ++i) {
    const kernels::Rule& rule = rules[i % rules.size()];
    const std::size_t size = random_.between(1, random_.one_in(10) ? 7000 : 50);
    update(shards.emplace_back(random_shard(rule, size)), rule,
           random_sources(random_.between(1, 7), size), 1, INFINITY);
  }
  batcher_.flush();
  EXPECT_EQ(std::ranges::count_if(shards, agree), 600);
}

TEST_F(GpuKernels, WhatWouldNotBeFiniteStaysAsItWas) {
  for (const Optimizer& optimizer : every_optimizer()) {
    const kernels::Rule rule = store::rule_for({optimizer, {}}, 1, 1);
    Shard shard = random_shard(rule, 6);
    Sources sources;
    add(sources, {NAN, INFINITY, -3e38F, 1e-40F, 0, 1}, 1);
    const float first = shard.cpu[0][0];
    update(shard, rule, sources, 1, INFINITY);
    batcher_.flush();
    EXPECT_TRUE(agree(shard)) << store::name_of(optimizer);
    EXPECT_EQ(shard.gpu[0].read()[0], first);
  }
}

TEST_F(GpuKernels, EverySixteenBitNumberIsWidenedAsOnTheCpu) {
  std::vector<std::uint16_t> all(1U << 16U);
  std::iota(all.begin(), all.end(), 0);
  for (const Format format : {Format::float16, Format::bfloat16}) {
    Sources sources;
    add(sources, all, format, 1);
    Shard shard = random_shard(kernels::AssignRule{}, all.size());
    update(shard, kernels::AssignRule{}, sources, 1, INFINITY);
    batcher_.flush();
    EXPECT_TRUE(agree(shard));
    EXPECT_EQ(shard.cpu[0][0xC000], -2);
    EXPECT_EQ(shard.cpu[0][0x3E00], format == Format::float16 ? 1.5F : 0.125F);
  }
}

TEST_F(GpuKernels, ASumOfMoreSourcesThanALaunchTakes) {
  for (const std::size_t count : {1U, 255U, 256U, 257U, 600U}) {
    const Sources sources = random_sources(count, 37);
    Floats expected(37);
    const OnGpu out(stream_, expected);
    kernels::sum(sources.cpu, expected);
    device::sum(stream_, sources.gpu, out.data(), out.size());
    EXPECT_EQ(bits_of(out.read()), bits_of(expected)) << count;
  }
}

TEST_F(GpuKernels, NormsOfBlocks) {
  for (const auto& [size, block] :
       {std::pair{1U, 256U}, {1000U, 256U}, {9001U, 2064U}, {70'001U, 65'536U}}) {
    const Sources sources = random_sources(3, size);
    std::vector<double> expected;
    for (std::size_t at = 0; at < size; at += block) {
      expected.push_back(
          kernels::squared_norm(sources.cpu, at, std::min<std::size_t>(block, size - at)));
    }
    const OnGpu out(stream_, std::vector<double>(expected.size()));
    device::KernelBatcher<kernels::cuda::Norms> batcher(stream_);
    batcher.add({out.data()}, sources.gpu, size, block);
    batcher.flush();
    EXPECT_EQ(out.read(), expected) << size;
  }
}

TEST_F(GpuKernels, RowsAreCopiedBitForBitAtAnyAlignmentAndPitch) {
  constexpr std::uint32_t kRows = 3;
  for (const std::uint32_t row_bytes : {1U, 16U, 4098U, 9008U}) {
    for (const std::uint32_t gap : {0U, 3U, 32U}) {
      const std::uint32_t pitch = row_bytes + gap;
      std::vector<std::uint8_t> values(std::size_t{kRows} * row_bytes);
      std::vector<std::uint8_t> expected(std::size_t{kRows} * pitch);
      const OnGpu to(stream_, expected, gap);
      for (std::size_t i = 0; i < values.size(); ++i)
        expected[i / row_bytes * pitch + i % row_bytes] = values[i] =
            static_cast<std::uint8_t>(random_.bits());
      const OnGpu from(stream_, values);
      device::KernelBatcher<kernels::cuda::CopyRows> batcher(stream_);
      batcher.add({to.data(), row_bytes, row_bytes, pitch}, std::array{device::Source{from.data()}},
                  values.size(), kernels::cuda::CopyRows::kTileBytes);
      batcher.flush();
      EXPECT_EQ(to.read(), expected) << row_bytes << ' ' << gap;
    }
  }
}

TEST_F(GpuKernels, APeakIsReportedOnlyAboveItsLimit) {
  const Floats spikes{0.5F, 10, -11, INFINITY, NAN};
  const OnGpu peaks(stream_, Floats(spikes.size()));
  const OnGpu vetoes(stream_, Floats(2 * spikes.size()));
  device::KernelBatcher<kernels::cuda::Peak> batcher(stream_);
  for (std::size_t i = 0; i < spikes.size(); ++i) {
    Floats values = random_.floats(5003);
    values[values.size() - 1 - 1000 * i] = spikes[i];
    Sources sources;
    add(sources, values, 1);
    batcher.add({reinterpret_cast<std::uint32_t*>(peaks.data() + i), 10, 2, vetoes.data() + 2 * i},
                sources.gpu, values.size());
  }
  batcher.flush();
  EXPECT_THAT(peaks.read(), ::testing::ElementsAre(0, 0, 11, INFINITY, ::testing::IsNan()));
  EXPECT_THAT(vetoes.read(), ::testing::ElementsAre(0, 0, 0, 0, 1, 1, 1, 1, 1, 1));
}

}  // namespace
}  // namespace shardwell::test
