#pragma once

#include <gmock/gmock.h>

#include "device/launch.h"
#include "tests/support/on_gpu.h"
#include "tests/support/random.h"

namespace shardwell::test {

class WithGpu : public ::testing::Test {
 protected:
  device::Gpu gpu_{0};
  device::Stream stream_ = gpu_.make_stream();
  Random random_{7};
};

}  // namespace shardwell::test
