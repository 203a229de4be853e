// MPI's rules on threads, progress and the buffers of a get.

#include <mpi.h>

#include <array>
#include <thread>

#include "tests/job/layouts.h"
#include "transport/mpi/remote_window.h"

namespace shardwell::test {
namespace {

TEST(Funneled, OnlyTheThreadThatStartedMpiMakesAJob) {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level != MPI_THREAD_FUNNELED) GTEST_SKIP() << "it takes --funneled";

  const auto count_workers = [] {
    run_job({}, [](Worker& worker) {
      std::vector<std::int64_t> count{1};
      worker.all_reduce(count);
      EXPECT_EQ(count[0], worker.count());
    });
  };
  std::jthread([&] {
    EXPECT_THAT(count_workers, ::testing::ThrowsMessage<Error>(
                                   ::testing::HasSubstr("only the thread that started MPI")));
  }).join();
  count_workers();
}

SHARDWELL_LAYOUT_SUITE(OwnMpi);

TEST_P(OwnMpi, ASendGoesOnWhileItsRankWaitsForTheReceiver) {
  if (workers() < 2) GTEST_SKIP() << "it takes two workers";
  job([](Worker& worker) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::vector<std::int64_t> ranks(static_cast<std::size_t>(worker.count()));
    ranks.at(static_cast<std::size_t>(worker.index())) = rank;
    worker.all_reduce(ranks);

    // The receiver cannot fetch scattered values by itself.
    constexpr int kCount = 100'000;
    MPI_Datatype every_other = MPI_DATATYPE_NULL;
    MPI_Type_vector(kCount, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    std::vector<int> values(std::size_t{2} * kCount, worker.is_chief() ? 7 : 0);
    if (worker.is_chief()) {
      MPI_Request send = MPI_REQUEST_NULL;
      MPI_Isend(values.data(), 1, every_other, static_cast<int>(ranks[1]), 0, MPI_COMM_WORLD,
                &send);
      worker.barrier();
      MPI_Wait(&send, MPI_STATUS_IGNORE);
    } else {
      if (worker.index() == 1) {
        MPI_Recv(values.data(), kCount, MPI_INT, static_cast<int>(ranks[0]), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        EXPECT_EQ(std::ranges::count(values, 7), kCount);
      }
      worker.barrier();
    }
    MPI_Type_free(&every_other);
  });
}

class Get : public ::testing::Test {
 protected:
  void SetUp() override {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    window_ = transport::RemoteWindow::create(comm_, std::as_writable_bytes(std::span(shown_)));
    if (!window_) GTEST_SKIP() << "MPI has no window over these ranks";
    window_->publish();
    MPI_Barrier(comm_);
  }

  void TearDown() override {
    MPI_Barrier(comm_);
    if (window_) window_->close();
    MPI_Comm_free(&comm_);
  }

  void get(wire::Rank owner) {
    window_->get(owner, 0, std::as_writable_bytes(std::span(got_)), [this] { is_done_ = true; });
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  alignas(64) std::array<int, 4> shown_{1, 2, 3, 4};
  std::array<int, 4> got_{};
  bool is_done_ = false;
  std::unique_ptr<transport::RemoteWindow> window_;
};

TEST_F(Get, WritesTheBufferOnlyAsItEnds) {
  get(0);
  MPI_Barrier(comm_);  // MPI moves the get on meanwhile.
  EXPECT_THAT(got_, ::testing::Each(0));
  while (!is_done_) window_->poll();
  EXPECT_EQ(got_, shown_);
}

TEST_F(Get, ThatFailsNeverEnds) {
  constexpr wire::Rank kNobody = 1000;
  EXPECT_THROW(get(kNobody), Error);
  EXPECT_FALSE(window_->poll());
  EXPECT_FALSE(is_done_);
}

}  // namespace
}  // namespace shardwell::test
