#include "wire/compression.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kernels/cpu/widen.h"
#include "tests/support/random.h"

namespace shardwell::test {
namespace {

TEST(Narrowing, KeepsEveryValueOfItsFormatAndRoundsTiesToEven) {
  for (const auto& [format, first, infinity] :
       {std::tuple(kernels::Format::float16, 0, 0x7C00),
        std::tuple(kernels::Format::bfloat16, 0x100, 0x7F80)}) {
    for (int bits = first; bits + 1 < infinity; ++bits) {
      const std::array pair{static_cast<std::uint16_t>(bits), static_cast<std::uint16_t>(bits + 1)};
      std::array<float, 2> wide{};
      kernels::widen(format, pair.data(), wide);
      const float middle = wide[0] + (wide[1] - wide[0]) / 2;
      std::array<std::uint16_t, 4> got{};
      kernels::narrow(format,
                      std::array{-wide[0], std::nextafter(middle, 0.0F), middle,
                                 std::nextafter(middle, wide[1])},
                      1, got.data());
      ASSERT_THAT(got, ::testing::ElementsAre(bits | 0x8000, bits, bits + bits % 2, bits + 1));
    }
  }
}

TEST(Packing, Float16HoldsValuesOfAnySize) {
  for (const float size : {0.0F, 1e-20F, 1.0F, 1e14F}) {
    std::vector<float> chunk = Random(1).floats(1001);
    for (float& value : chunk) value *= size;
    std::vector<float> back(chunk.size());
    wire::unpack(wire::ChunkCompressor().pack(kernels::Format::float16, chunk), back);
    EXPECT_THAT(back, ::testing::Pointwise(::testing::FloatNear(size / 2048), chunk));
  }
}

TEST(Packing, TopKSendsItsShareAndLosesNothing) {
  constexpr std::size_t kSize = 20'000;
  std::vector<float> carried(kSize);
  std::vector<float> owed(kSize);
  std::vector<float> sent(kSize);
  wire::ChunkCompressor packer;
  for (std::uint64_t step = 0; step < 50; ++step) {
    const std::vector<float> chunk = Random(step).floats(kSize);
    const wire::CompressedChunk& packed = packer.pack_largest(0.05, chunk, carried);
    EXPECT_NEAR(static_cast<double>(packed.values.size()), 1000, 500);
    wire::unpack(packed, sent);
    for (std::size_t i = 0; i < kSize; ++i) owed[i] += chunk[i] - sent[i];
  }
  EXPECT_THAT(owed, ::testing::Pointwise(::testing::FloatNear(1e-4F), carried));
}

}  // namespace
}  // namespace shardwell::test
