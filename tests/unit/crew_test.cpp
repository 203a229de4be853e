#include <gmock/gmock.h>

#include <vector>

#include "runtime/engine/thread_pool.h"

namespace shardwell::test {
namespace {

TEST(ThreadCrew, RunsEachTaskOnceAndReturnsOnlyWhenAllHaveEnded) {
  runtime::ThreadPool threads(std::vector{0, 1, 0, 1});
  for (std::size_t round = 0; round < 20'000; ++round) {
    std::vector<int> calls(round % 40);
    threads.run(calls.size(), [&](std::size_t index) { ++calls[index]; });
    ASSERT_EQ(std::ranges::count(calls, 1), std::ssize(calls));
  }
}

}  // namespace
}  // namespace shardwell::test
