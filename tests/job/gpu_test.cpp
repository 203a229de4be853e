// Buffers on the GPU, on the NCCL path and through staging. The writes to them are only queued, so
// a call that does not follow their stream reads stale values.

#include <dlfcn.h>

#include <cmath>
#include <thread>

#include "tests/emulator/hooks.h"
#include "tests/job/layouts.h"
#include "tests/support/errors.h"
#include "tests/support/floats.h"
#include "tests/support/on_gpu.h"

namespace shardwell::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

/// Runs only with --gpu.
class CudaBuffers : public InEveryLayout {};
INSTANTIATE_TEST_SUITE_P(, CudaBuffers,
                         ::testing::ValuesIn(uses_gpus ? layouts() : std::vector<Layout>()),
                         ::testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CudaBuffers);

/// Gives a job's body a stream on the worker's GPU.
std::function<void(Worker&)> with_stream(
    const std::function<void(Worker&, const device::Stream&)>& body) {
  return [body](Worker& worker) {
    device::Gpu gpu(worker.gpu().value());
    body(worker, gpu.make_stream());
    worker.barrier();  // Ends the views on the stream.
  };
}

std::vector<float> ramp(std::size_t size, float factor) {
  std::vector<float> values(size);
  for (std::size_t i = 0; i < size; ++i) values[i] = factor * static_cast<float>(i % 1000);
  return values;
}

auto is_ramp(std::size_t size, float factor) { return Near(ramp(size, factor), 0.01F); }

std::vector<float> read(const device::Stream& stream, Buffer<const float> values) {
  return OnGpu<>::read(stream, values.data(), values.size());
}

TEST_P(CudaBuffers, TheLayoutDecidesThePath) {
  job([](Worker& worker) {
    const bool is_alone = worker.count() == 1 && worker.is_colocated();
    const bool is_nccl = GetParam().options.transport == Transport::nccl;
    EXPECT_THAT(std::string(worker.transport()), ::testing::StartsWith(!is_nccl   ? "staged "
                                                                       : is_alone ? "in-process"
                                                                                  : "nccl"));
  });
}

TEST_P(CudaBuffers, PushesAndPullsFollowTheirStreamAndProgramOrder) {
  job({.buffer_bytes = 1U << 20U}, with_stream([](Worker& worker, const device::Stream& stream) {
        constexpr std::size_t kSize = 150'003;
        const OnGpu first(stream, ramp(kSize, 1));
        const Tensor w = worker.tensor("w", {kSize}, {Values{first}, Sgd{.lr = 1}});
        const OnGpu gradient(stream, ramp(kSize, 0), 1);
        const OnGpu before(stream, ramp(kSize, 0), 3);
        const OnGpu after(stream, ramp(kSize, 0));
        for (int done = 1; done <= 3; ++done) {
          before.write(ramp(kSize, 9));
          Handle early = w.pull_async(before);
          gradient.write(ramp(kSize, -1));
          Step step = worker.step(1);
          step.push_async(w, gradient).wait();
          gradient.write(ramp(kSize, 9));
          step.commit_async();
          w.pull(after);
          early.wait();
          EXPECT_THAT(before.read(), is_ramp(kSize, static_cast<float>(done)));
          EXPECT_THAT(after.read(), is_ramp(kSize, static_cast<float>(done + 1)));
        }
      }));
}

TEST_P(CudaBuffers, AViewHoldsStillForWorkQueuedBeforeTheCommit) {
  job(with_stream([](Worker& worker, const device::Stream& stream) {
    const Tensor w = worker.tensor("w", {3001}, {.optimizer = Sgd{.lr = 1}});
    const device::Stream reader = stream.gpu().make_stream();
    const OnGpu seen(reader, ramp(w.size(), 0));
    for (int done = 0; done < 5; ++done) {
      reader.copy(seen.data(), w.cuda_view(reader.get()).data(), w.size() * sizeof(float));
      Step step = worker.step(1);
      stream.fill(step.cuda_gradient(w, stream.get()).data(), -1, w.size());
      step.commit();
      static_cast<void>(w.cuda_view(stream.get()));
      EXPECT_THAT(seen.read(), AllNear(static_cast<float>(done), 1e-5F));
    }
  }));
}

TEST_P(CudaBuffers, AViewShowsWhatOthersChangedMeanwhile) {
  job(with_stream([](Worker& worker, const device::Stream& stream) {
    const Tensor w = worker.tensor("w", {700}, {.optimizer = Sgd{.lr = 1}});
    const Tensor other = worker.tensor("other", {700}, {.optimizer = Sgd{.lr = 1}});
    const auto expect = [&](float value) {
      EXPECT_THAT(read(stream, w.cuda_view(stream.get())), AllNear(value, 1e-5F));
    };
    commit_all(worker, w, -1);
    expect(1);
    commit_all(worker, worker.is_chief() ? w : other, -static_cast<float>(worker.count()));
    expect(2);
    if (worker.is_chief()) commit_all(worker, w, -1);
    worker.barrier();
    expect(3);

    const Counter progress = worker.counter("progress");
    if (!worker.is_chief()) {
      worker.sit_out();
      expect(3);
      progress.fetch_add();
    }
    while (progress.value() < worker.count() - (worker.is_chief() ? 1 : 0)) {
    }
    if (worker.is_chief()) {
      commit_all(worker, w, -1);
      progress.fetch_add();
      worker.sit_out();
    } else {
      commit_all(worker, other, 1);
    }
    expect(4);
  }));
}

TEST_P(CudaBuffers, PushesOfEveryTypeAndPlaceAddUp) {
  job(with_stream([](Worker& worker, const device::Stream& stream) {
    const Tensor w = worker.tensor("w", {2051}, {.optimizer = Sgd{.lr = 1}});
    const OnGpu halves(stream, std::vector(w.size(), Float16{0x3C00}), 1);                    // 1
    const OnGpu brains(stream.gpu().make_stream(), std::vector(w.size(), BFloat16{0x4000}));  // 2
    const OnGpu floats(stream, std::vector(w.size(), 4.0F));
    {
      Step dropped = worker.step(1);
      stream.fill(dropped.cuda_gradient(w, stream.get()).data(), NAN, w.size());
      dropped.push(w, floats);
    }
    Step narrow = worker.step(1);
    worker.index() % 2 == 0 ? narrow.push(w, halves)
                            : narrow.push(w, std::vector(w.size(), BFloat16{0x3F80}));
    narrow.commit();
    EXPECT_THAT(pulled(w), AllNear(-1, 1e-5F));

    Step step = worker.step(1);
    stream.fill(step.cuda_gradient(w, stream.get()).data(), 8, w.size());
    std::ranges::fill(step.gradient(w), 16.0F);
    step.push(w, halves);
    step.push(w, brains);
    step.push(w, std::vector(w.size(), 32.0F));
    step.push(w, floats);
    step.commit();
    EXPECT_THAT(pulled(w), AllNear(-64, 1e-4F));
  }));
}

TEST_P(CudaBuffers, APushInPlaceLeavesTheGradientAsItIs) {
  job(with_stream([](Worker& worker, const device::Stream& stream) {
    const Tensor w = worker.tensor("w", {2051}, {.optimizer = Sgd{.lr = 1}});
    const OnGpu gradient(stream, ramp(w.size(), 0), 1);
    float expected = 0;
    for (const int pushes : {1, 2}) {
      gradient.write(ramp(w.size(), static_cast<float>(-pushes)));
      Step step = worker.step(1 + static_cast<std::uint64_t>(worker.index()));
      for (int push = 0; push < pushes; ++push) step.push_in_place(w, gradient);
      step.commit();
      EXPECT_THAT(gradient.read(), is_ramp(w.size(), static_cast<float>(-pushes)));
      EXPECT_THAT(pulled(w), is_ramp(w.size(), expected += static_cast<float>(pushes * pushes)));
    }
  }));
}

TEST_P(CudaBuffers, CommitsWriteToBoundMemoryUntilOtherMemoryIsBound) {
  constexpr std::size_t kSize = 15360;  // No number of ranks here pads it.
  job(with_stream([&](Worker& worker, const device::Stream& stream) {
    const OnGpu first(stream, std::vector(kSize, 5.0F));
    const OnGpu second(stream, std::vector(kSize, 6.0F), 1);
    const OnGpu seen(stream, std::vector(kSize, 0.0F));
    const Tensor w = worker.tensor("w", {kSize}, {Values{first}, Sgd{.lr = 1}});
    const bool is_bound = w.bind(first);
    ASSERT_EQ(is_bound, GetParam().options.transport == Transport::nccl);
    if (!is_bound) return;

    stream.copy(seen.data(), first.data(), kSize * sizeof(float));
    commit_all(worker, w, -1);
    EXPECT_THAT(seen.read(), Each(5));
    EXPECT_THAT(first.read(), AllNear(6, 1e-5F));

    EXPECT_TRUE(w.bind(second));
    commit_all(worker, w, -1);
    EXPECT_THAT(first.read(), AllNear(6, 1e-5F));
    EXPECT_THAT(second.read(), AllNear(7, 1e-5F));

    if (worker.is_chief()) commit_all(worker, w, -1);
    worker.barrier();
    w.pull(second);
    EXPECT_THAT(second.read(), AllNear(8, 1e-5F));
    EXPECT_THAT(pulled(w), AllNear(8, 1e-5F));
  }));
}

TEST_P(CudaBuffers, CommitsOfALoneProcessWriteABoundCopyInBFloat16) {
  job(with_stream([](Worker& worker, const device::Stream& stream) {
    const auto all_are = [](std::uint16_t bits) {
      return Each(::testing::Field(&BFloat16::bits, bits));
    };
    for (const std::size_t offset : {0U, 1U}) {
      const Tensor w = worker.tensor(std::to_string(offset), {5003}, {Constant{1}, Sgd{.lr = 1}});
      const OnGpu copy(stream, std::vector(w.size(), BFloat16{0x3F80}), offset);
      const bool is_bound = w.bind(copy);
      ASSERT_EQ(is_bound, worker.transport() == "in-process");
      if (!is_bound) return;
      commit_all(worker, w, -1.001F);
      EXPECT_THAT(copy.read(), all_are(0x4000));  // 2
      EXPECT_THAT(pulled(w), AllNear(2.001F, 1e-6F));
      Step step = worker.step(0);
      step.assign(w, std::vector(w.size(), -1.0F));
      step.commit();
      EXPECT_THAT(copy.read(), all_are(0xBF80));
    }
  }));
}

TEST_P(CudaBuffers, AnInfiniteHalfRejectsTheStep) {
  job(with_stream([](Worker& worker, const device::Stream& stream) {
    const Tensor w = worker.tensor("w", {5000}, {.optimizer = Adam{}});
    std::vector gradient(w.size(), Float16{0x3C00});
    if (worker.is_chief()) gradient.back().bits = 0x7C00;
    const OnGpu on_gpu(stream, gradient);
    Step step = worker.step(1);
    step.push(w, on_gpu);
    EXPECT_THAT(step.commit().reason, HasSubstr("pushed infinity to \"w\""));
    EXPECT_THAT(pulled(w), Each(0));
  }));
}

/// Null on a real GPU.
template <class Function>
Function* in_emulator(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
}

EmulatorCounts* emulator_counts() {
  const auto counts = in_emulator<decltype(shardwell_emulator_counts)>("shardwell_emulator_counts");
  return counts != nullptr ? counts() : nullptr;
}

// A worker's backward pass does not end until its host has the next view. Adam's second step moves
// the weights by the rate only if the rejected one between was not counted.
TEST_P(CudaBuffers, TheHostRunsAheadOfAStepThatTheGpusDecide) {
  const auto hold = in_emulator<decltype(shardwell_emulator_hold)>("shardwell_emulator_hold");
  const Options& layout = GetParam().options;
  if (hold == nullptr || layout.transport != Transport::nccl || layout.ps != Ps::colocated())
    GTEST_SKIP() << "it holds up the streams of colocated ranks under the emulator";
  job({.buffer_bytes = 1U << 20U}, with_stream([&](Worker& worker, const device::Stream& stream) {
        const Tensor early = worker.tensor("early", {100'000}, {.optimizer = Adam{.lr = 1}});
        const Tensor late = worker.tensor("late", {7}, {.optimizer = Adam{.lr = 1}});
        const device::Stream reader = stream.gpu().make_stream();
        const OnGpu seen(reader, ramp(early.size(), 0));
        float expected = 0;
        for (const bool is_sound : {true, false, true}) {
          std::atomic<bool> is_computing = true;
          hold(stream.get(), &is_computing);
          const bool is_culprit = !is_sound && worker.index() == worker.count() - 1;
          Step step = worker.step(1);
          stream.fill(step.cuda_gradient(early, stream.get()).data(), -1, early.size());
          step.mark_ready(early);
          stream.fill(step.cuda_gradient(late, stream.get()).data(), is_culprit ? 1e30F : -1,
                      late.size());
          StepHandle commit = step.commit_async();
          reader.copy(seen.data(), early.cuda_view(reader.get()).data(),
                      early.size() * sizeof(float));
          device::Fence copied = reader.fence();
          for (int poll = 0; poll < 3; ++poll) EXPECT_FALSE(copied.is_passed() || commit.done());
          is_computing = false;

          if (is_sound) ++expected;
          EXPECT_THAT(seen.read(), AllNear(expected, 1e-5F));
          const StepResult result = commit.wait();
          EXPECT_EQ(result.accepted, is_sound);
          EXPECT_THAT(result.reason, HasSubstr(is_sound ? "" : "1e+30 to \"late\""));
          EXPECT_THAT(pulled(late), AllNear(expected, 1e-5F));
        }
      }));
}

TEST_P(CudaBuffers, BucketsLeaveDuringTheBackwardPassAndDecideTheLaunches) {
  const Options& layout = GetParam().options;
  EmulatorCounts* const counts = emulator_counts();
  if (counts == nullptr || layout.transport != Transport::nccl || layout.ps != Ps::colocated() ||
      workers() != 2)
    GTEST_SKIP() << "it counts the calls of two colocated ranks under the emulator";
  constexpr std::size_t kTensors = 300;
  constexpr std::size_t kSize = 1024;
  constexpr std::size_t kBuckets = 5;  // Of a quarter of the buffer bytes each.
  job({.buffer_bytes = 1U << 20U}, with_stream([&](Worker& worker, const device::Stream& stream) {
        std::vector<Tensor> tensors;
        while (tensors.size() < kTensors) {
          tensors.push_back(
              worker.tensor(std::to_string(tensors.size()), {kSize}, {.optimizer = Sgd{.lr = 1}}));
        }
        const OnGpu gradient(stream, std::vector(kSize, static_cast<float>(worker.index() + 1)));
        for (int done = 1; done <= 2; ++done) {
          const std::uint64_t launches = counts->launches;
          const std::uint64_t groups = counts->nccl_groups;
          const std::uint64_t calls = counts->nccl_calls;
          Step step = worker.step(1);
          for (const Tensor& tensor : tensors) {
            while (&tensor == &tensors.back() && counts->nccl_calls == calls)
              std::this_thread::yield();
            stream.copy(step.cuda_gradient(tensor, stream.get()).data(), gradient.data(),
                        kSize * sizeof(float));
            step.mark_ready(tensor);
          }
          step.commit();
          EXPECT_LE(counts->nccl_calls - calls, 3 * kBuckets);
          EXPECT_LE(counts->nccl_groups - groups, 3 * kBuckets);
          EXPECT_LE(counts->launches - launches, 8 * kBuckets);
          EXPECT_THAT(pulled(tensors.front()), Each(-1.5 * done));
          EXPECT_THAT(pulled(tensors.back()), Each(-1.5 * done));
        }
      }));
}

TEST_P(CudaBuffers, SmallTensorsTravelInFlatBuckets) {
  if (GetParam().options.transport != Transport::nccl) GTEST_SKIP() << "only NCCL needs them";
  EmulatorCounts* const counts = emulator_counts();
  for (const Mode mode : {Mode::sync, Mode::async}) {
    job({.mode = mode}, [&](Worker& worker) {
      std::vector<Tensor> tensors;
      for (std::size_t i = 0; i < 100; ++i) {
        const std::size_t size = i == 50 ? 1'500'000 : 1 + 37 * i;  // One travels in place.
        tensors.push_back(worker.tensor(std::to_string(i), {size}, {.optimizer = Sgd{.lr = 1}}));
      }
      for (const bool is_narrow : {false, true}) {
        const std::uint64_t calls = counts != nullptr ? counts->nccl_calls.load() : 0;
        Step step = worker.step(1);
        for (const Tensor& tensor : tensors) {
          is_narrow ? step.push(tensor, std::vector(tensor.size(), Float16{0xBC00}))  // -1
                    : step.push(tensor, ramp(tensor.size(), 0));
        }
        step.commit();
        if (counts != nullptr) {
          EXPECT_LT(counts->nccl_calls - calls, tensors.size());
        }
        worker.barrier();
      }
      const float steps = mode == Mode::sync ? 1 : static_cast<float>(worker.count());
      for (const Tensor& tensor : tensors) {
        std::vector<float> expected = ramp(tensor.size(), 0);
        for (float& value : expected) value = steps * (1 - value);
        ASSERT_THAT(pulled(tensor), ::testing::Pointwise(FloatNear(1e-2F), expected));
      }
    });
  }
}

TEST_P(CudaBuffers, AGradientMayChangeOrBeDroppedAfterItsBucketHasLeft) {
  job({.clip_norm = 1e9, .buffer_bytes = 1U << 20U}, [](Worker& worker) {
    const Tensor w = worker.tensor("w", {100'000}, {.optimizer = Sgd{.lr = 1}});
    float expected = 0;
    for (const int pushes : {1, 2, 1}) {
      {
        Step dropped = worker.step(1);
        dropped.push(w, std::vector(w.size(), 9.0F));
        dropped.mark_ready(w);
      }
      Step step = worker.step(1);
      for (int push = 0; push < pushes; ++push) {
        step.push(w, std::vector(w.size(), 1.0F));
        step.mark_ready(w);
        worker.barrier();
      }
      step.commit();
      EXPECT_THAT(pulled(w), Each(FloatNear(expected -= static_cast<float>(pushes), 1e-5F)));
    }
  });
}

TEST_P(CudaBuffers, IdsRowsAndCollectives) {
  job(with_stream([](Worker& worker, const device::Stream& stream) {
    const Table table = worker.table("t", 2, {.init = Constant{1}, .optimizer = Sgd{.lr = 1}});
    const OnGpu ids(stream, std::vector<std::int64_t>{7, -3, 7});
    const OnGpu rows(stream, std::vector<float>{1, 2, 3, 4, 5, 6});
    Step step = worker.step(1);
    step.push(table, ids, rows);
    step.commit();
    table.pull(ids, rows);
    EXPECT_THAT(rows.read(),
                ::testing::Pointwise(FloatNear(1e-5F), {-5.0F, -7.0F, -2.0F, -3.0F, -5.0F, -7.0F}));
    table.lookup_async(std::vector<std::int64_t>{1, 2, 3}, rows).wait();
    EXPECT_THAT(rows.read(), Each(0));

    const OnGpu numbers(stream, std::vector<double>{1, static_cast<double>(worker.index())});
    worker.all_reduce(numbers, Reduction::max);
    EXPECT_THAT(numbers.read(), ElementsAre(1, worker.count() - 1));
    ids.write({worker.index() + 5, 0, 0});
    worker.broadcast(ids);
    EXPECT_THAT(ids.read(), ElementsAre(5, 0, 0));
  }));
}

TEST_P(CudaBuffers, OneThatCannotBeUsedIsRefused) {
  job([](Worker& worker) {
    const Tensor w = worker.tensor("w", {4});
    std::vector<float> on_host(4);
    EXPECT_THAT(
        [&] {
          w.pull({on_host.data(), 4, nullptr});
        },
        Fails(ErrorCategory::usage, "not memory of its GPU"));
    EXPECT_THAT(pulled(w), Each(0));
  });
}

}  // namespace
}  // namespace shardwell::test
