#include "server/checkpointing/save_timer.h"

#include <gtest/gtest.h>

namespace shardwell::test {
namespace {

using std::chrono::seconds;

int seconds_until_due(double every_seconds, wire::Duration last_save, bool is_standing = false) {
  server::SaveTimer timer(every_seconds, is_standing);
  timer.tick(last_save, true);
  int waited = 0;
  for (; !timer.is_due() && waited < 1000; ++waited) timer.tick(seconds(1), false);
  return waited;
}

TEST(SaveTimer, ByDefaultSavesTakeTwoPercentWithinBounds) {
  EXPECT_EQ(seconds_until_due(Checkpoints::kAdaptive, seconds(0)), 30);
  EXPECT_EQ(seconds_until_due(Checkpoints::kAdaptive, seconds(3)), 150);
  EXPECT_EQ(seconds_until_due(Checkpoints::kAdaptive, seconds(60)), 600);
}

TEST(SaveTimer, StandingServersLoseEightSecondsUnlessSavesAreSlow) {
  EXPECT_EQ(seconds_until_due(Checkpoints::kAdaptive, seconds(0), true), 2);
  EXPECT_EQ(seconds_until_due(Checkpoints::kAdaptive, std::chrono::milliseconds(100), true), 5);
  EXPECT_EQ(seconds_until_due(Checkpoints::kAdaptive, seconds(1), true), 6);
  EXPECT_EQ(seconds_until_due(Checkpoints::kAdaptive, seconds(20), true), 60);
}

TEST(SaveTimer, KeepsToAPeriodThatIsGiven) {
  EXPECT_EQ(seconds_until_due(5, seconds(60)), 5);
  EXPECT_EQ(seconds_until_due(0, seconds(0)), 1000);
}

}  // namespace
}  // namespace shardwell::test
