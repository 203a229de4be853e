#include <gtest/gtest.h>

#include <iostream>

#include "device/driver.h"
#include "shardwell/error.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  GTEST_FLAG_SET(brief, true);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  ::testing::InitGoogleTest(&argc, argv);
  try {
    static_cast<void>(shardwell::device::find_gpus());
  } catch (const shardwell::Error& error) {
    std::cout << "skipped: " << error.what() << '\n';
    return kSkipped;
  }
  return RUN_ALL_TESTS();
}
