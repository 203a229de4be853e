// The emulator catches the faults that it is there to catch.

#include <nccl.h>

#include <array>
#include <cstdlib>

#include "device/library.h"
#include "tests/gpu/fixture.h"

namespace shardwell::test {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

class Emulator : public WithGpu {
 protected:
  void SetUp() override {
    if (gpu_.driver().name() != "emulator") GTEST_SKIP() << "this is a real GPU";
  }

  /// Runs a real kernel on `count` of the elements, and waits for it.
  void gate(const OnGpu<>& values, std::size_t count) {
    device::launch(stream_, count,
                   kernels::cuda::Gate{values.data(), {ones_.data()}, {values.data()}, count, 2});
    stream_.synchronize();
  }

  OnGpu<> ones_{stream_, std::vector<float>(100, 1)};
};

TEST_F(Emulator, CatchesAnIndexOutOfRange) {
  const OnGpu whole_vectors(stream_, std::vector<float>(8, 1));
  gate(whole_vectors, 8);
  EXPECT_THAT(whole_vectors.read(), Each(2));
  EXPECT_DEATH(gate(whole_vectors, 9), "out of range");

  const OnGpu odd(stream_, std::vector<float>(5));
  device::sum(stream_, std::array{device::Source{ones_.data()}}, odd.data(), 5);
  EXPECT_THAT(odd.read(), Each(1));
  const auto write_one_more = [&] {
    device::sum(stream_, std::array{device::Source{ones_.data()}}, odd.data(), 6);
    stream_.synchronize();
  };
  EXPECT_DEATH(write_one_more(), "out of range");
}

TEST_F(Emulator, CatchesAHostReadOfDeviceMemory) {
  stream_.synchronize();
  EXPECT_DEATH(static_cast<void>(*static_cast<volatile float*>(ones_.data()) + 1),
               "the host touched device memory");
}

TEST_F(Emulator, CatchesAMissingStreamWait) {
  const device::Stream other = gpu_.make_stream();
  EXPECT_THAT(OnGpu<>::read(other, ones_.data(), 100), Each(::testing::IsNan()));
  other.wait(stream_.fence());
  EXPECT_THAT(OnGpu<>::read(other, ones_.data(), 100), Each(1));
}

/// Two ranks in this process.
class EmulatedNccl : public Emulator {
 protected:
  struct Rank {
    explicit Rank(int number) : gpu(number) {}

    device::Gpu gpu;
    device::Stream stream = gpu.make_stream();
    OnGpu<> values{stream, std::vector<float>(8, static_cast<float>(gpu.ordinal()))};
    ncclComm_t comm = nullptr;
    device::Fence done;
  };

  void SetUp() override {
    Emulator::SetUp();
    if (IsSkipped()) return;
    setenv("SHARDWELL_EMULATOR_PATIENCE", "0.5", 1);  // NOLINT(*-mt-unsafe)
    ncclUniqueId id{};
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    for (Rank& rank : ranks_) {
      rank.gpu.driver().with_context(
          [&] { ncclCommInitRankConfig(&rank.comm, 2, id, rank.gpu.ordinal(), &config); });
    }
    ASSERT_EQ(settle(), "");
  }

  void TearDown() override {
    for (const Rank& rank : ranks_) {
      if (rank.comm != nullptr) ncclCommAbort(rank.comm);
    }
  }

  /// Posts a group of its own.
  void post(std::size_t from, bool sends, std::size_t floats) {
    Rank& rank = ranks_.at(from);
    const int peer = 1 - rank.gpu.ordinal();
    rank.gpu.driver().with_context([&] {
      ncclGroupStart();
      sends ? ncclSend(rank.values.data(), floats, ncclFloat32, peer, rank.comm, rank.stream.get())
            : ncclRecv(rank.values.data(), floats, ncclFloat32, peer, rank.comm, rank.stream.get());
      ncclGroupEnd();
    });
    while (state_of(rank) == ncclInProgress) {
    }
    rank.done = rank.stream.fence();
  }

  /// Waits for both ranks, and returns the error, if there is one.
  std::string settle() {
    for (;;) {
      int settled = 0;
      for (Rank& rank : ranks_) {
        const ncclResult_t state = state_of(rank);
        if (state != ncclSuccess && state != ncclInProgress) return ncclGetLastError(rank.comm);
        settled += state == ncclSuccess && rank.done.is_passed() ? 1 : 0;
      }
      if (settled == 2) return "";
    }
  }

  [[nodiscard]] ncclResult_t state_of(const Rank& rank) const {
    ncclResult_t state = ncclSuccess;
    ncclCommGetAsyncError(rank.comm, &state);
    return state;
  }

  device::SharedLibrary library{"NCCL", "libnccl.so.2", SHARDWELL_NCCL_FOLDER};
  SHARDWELL_IMPORT(ncclGetUniqueId);
  SHARDWELL_IMPORT(ncclGetLastError);
  SHARDWELL_IMPORT(ncclCommInitRankConfig);
  SHARDWELL_IMPORT(ncclCommGetAsyncError);
  SHARDWELL_IMPORT(ncclCommAbort);
  SHARDWELL_IMPORT(ncclGroupStart);
  SHARDWELL_IMPORT(ncclGroupEnd);
  SHARDWELL_IMPORT(ncclSend);
  SHARDWELL_IMPORT(ncclRecv);
  std::array<Rank, 2> ranks_{Rank(0), Rank(gpu_.driver().name() == "emulator" ? 1 : 0)};
};

TEST_F(EmulatedNccl, DeliversASendThatIsMatched) {
  post(1, true, 8);
  post(0, false, 8);
  EXPECT_EQ(settle(), "");
  EXPECT_THAT(ranks_[0].values.read(), Each(1));
}

TEST_F(EmulatedNccl, CatchesASendOfAnotherSize) {
  post(1, true, 7);
  post(0, false, 8);
  EXPECT_THAT(settle(), HasSubstr("rank 1 sent 28 bytes where 32 were expected"));
}

TEST_F(EmulatedNccl, CatchesTwoRanksThatBothSendFirst) {
  for (const bool sends : {true, false}) {
    post(0, sends, 8);
    post(1, sends, 8);
  }
  EXPECT_THAT(settle(), HasSubstr("never matched"));
}

}  // namespace
}  // namespace shardwell::test
