// The built-in models' kernels and products, in each format, beside plain loops.

#include <bit>
#include <cmath>
#include <limits>

#include "device/blas.h"
#include "tests/gpu/fixture.h"

namespace shardwell::test {
namespace {

using device::Precision;
using kernels::Format;
using Floats = std::vector<float>;
using BFloat16s = std::vector<std::uint16_t>;

/// To the nearest, and on a tie to the even one.
BFloat16s rounded(const Floats& values) {
  BFloat16s all;
  for (const float value : values) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    all.push_back(static_cast<std::uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U));
  }
  return all;
}

class GpuNetworkKernels : public WithGpu {
 protected:
  /// Calls `launch(destination)` for each format, and compares what it writes.
  template <class Launch>
  void expect_writes(const Floats& expected, Launch launch) {
    const OnGpu wide(stream_, Floats(expected.size(), NAN));
    launch(kernels::cuda::Destination{wide.data()});
    EXPECT_EQ(wide.read(), expected);
    const OnGpu narrow(stream_, BFloat16s(expected.size(), 0xFFFF));
    launch(kernels::cuda::Destination{narrow.data(), Format::bfloat16});
    EXPECT_EQ(narrow.read(), rounded(expected));
  }
};

TEST_F(GpuNetworkKernels, RoundingToBFloat16AtAnyAlignment) {
  Floats values = random_.floats(5003);
  values.insert(values.end(), {0x1.01p0F, 0x1.03p0F, 0x1.010002p0F, -0.0F, INFINITY,
                               std::numeric_limits<float>::max()});
  for (const auto& [from_offset, to_offset] : {std::pair{0U, 0U}, {1U, 0U}, {0U, 2U}}) {
    const OnGpu from(stream_, values, from_offset);
    const OnGpu to(stream_, BFloat16s(values.size()), to_offset);
    device::KernelBatcher<kernels::cuda::ToBFloat16> batcher(stream_);
    batcher.add({to.data()}, std::array{device::Source{from.data()}}, values.size());
    batcher.flush();
    EXPECT_EQ(to.read(), rounded(values));
  }
}

TEST_F(GpuNetworkKernels, ActivateWhereVectorsCrossRows) {
  const kernels::DropoutMask mask(0.25, 1, 2, 3);
  constexpr std::size_t kRows = 37;
  for (const std::size_t columns : {1U, 3U, 8U, 70U}) {
    const Floats sums = random_.floats(kRows * columns);
    const Floats bias = random_.floats(columns);
    Floats expected;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const std::size_t unit = i % columns;
      expected.push_back(std::max(sums[i] + bias[unit], 0.0F) *
                         mask.factor(mask.word(i / columns, unit), unit));
    }
    const OnGpu gpu_sums(stream_, sums);
    const OnGpu gpu_bias(stream_, bias);
    expect_writes(expected, [&](kernels::cuda::Destination units) {
      device::launch(stream_, sums.size(),
                     kernels::cuda::Activate{gpu_sums.data(), gpu_bias.data(), units, kRows,
                                             columns, true, mask});
    });
  }
}

TEST_F(GpuNetworkKernels, GatePassesOnlyThroughUnitsThatWereOn) {
  const Floats sums = random_.floats(2051);
  const Floats units = random_.floats(sums.size());
  Floats expected;
  for (std::size_t i = 0; i < sums.size(); ++i)
    expected.push_back(sums[i] * (units[i] > 0 ? 1.5F : 0));
  const OnGpu gpu_sums(stream_, sums);
  const OnGpu wide(stream_, units);
  const OnGpu narrow(stream_, rounded(units));
  expect_writes(expected, [&](kernels::cuda::Destination delta) {
    const void* const on =
        delta.format == Format::float32 ? static_cast<void*>(wide.data()) : narrow.data();
    device::launch(
        stream_, sums.size(),
        kernels::cuda::Gate{gpu_sums.data(), {on, 1, delta.format}, delta, sums.size(), 1.5F});
  });
}

// The lower bounds show that the precision has reached cuBLAS.
TEST_F(GpuNetworkKernels, AProductHasTheErrorOfItsPrecision) {
  constexpr std::size_t kRows = 128;
  constexpr std::size_t kInner = 256;
  constexpr std::size_t kColumns = 192;
  const Floats a = random_.floats(kRows * kInner);
  const Floats b = random_.floats(kColumns * kInner);
  const OnGpu wide_a(stream_, a);
  const OnGpu wide_b(stream_, b);
  const OnGpu narrow_a(stream_, rounded(a));
  const OnGpu narrow_b(stream_, rounded(b));
  for (const auto& [precision, least, most] : {std::tuple{Precision::float32, 0.0, 1e-6},
                                               {Precision::tf32, 1e-4, 1e-3},
                                               {Precision::bfloat16, 1e-3, 1e-2}}) {
    device::MatmulOperand left{wide_a.data(), kRows, kInner, format_of_factors(precision)};
    device::MatmulOperand right{wide_b.data(), kColumns, kInner, left.format};
    if (left.format == Format::bfloat16)
      std::tie(left.data, right.data) = std::pair(narrow_a.data(), narrow_b.data());
    const OnGpu out(stream_, Floats(kRows * kColumns, NAN));
    const auto blas = device::open_blas(stream_, precision);
    blas->multiply(left, right.transposed(), {out.data(), kRows, kColumns},
                   device::Blas::Into::replace);

    double error = 0;
    double norm = 0;
    for (std::size_t i = 0; const float got : out.read()) {
      double exact = 0;
      for (std::size_t k = 0; k < kInner; ++k)
        exact += double{a[i / kColumns * kInner + k]} * b[i % kColumns * kInner + k];
      error += (got - exact) * (got - exact);
      norm += exact * exact;
      ++i;
    }
    EXPECT_THAT(std::sqrt(error / norm),
                ::testing::AllOf(::testing::Ge(least), ::testing::Le(most)))
        << to_string(precision);
  }
}

}  // namespace
}  // namespace shardwell::test
