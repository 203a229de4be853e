#include "train/model/cpu/matrix.h"

#include <gtest/gtest.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

namespace shardwell::train {
namespace {

TEST(MatrixProduct, IsUnharmedBySignals) {
  const Matrix b = Matrix::Constant(784, 64, 3);
  static std::atomic<int> handled = 0;
  const auto before = std::signal(SIGUSR2, [](int /*signal*/) { ++handled; });
  std::jthread sender([target = pthread_self()](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      pthread_kill(target, SIGUSR2);
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  });
  int wrong = 0;
  handled = 0;
  for (int round = 0; handled < 10'000; ++round) {
    // Fresh matrices, since it is the allocator that notices the damage.
    const Matrix a = Matrix::Constant(16 << round % 4, 784, 2);
    Matrix product(a.rows(), 64);
    multiply(a, b, product);
    wrong += static_cast<int>((product.array() != 2 * 3 * 784).any());
  }
  sender = {};
  static_cast<void>(std::signal(SIGUSR2, before));
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace shardwell::train
