// What we do to the CUDA state of the program's threads.

#include <cuda.h>

#include "device/library.h"
#include "shardwell/error.h"
#include "tests/gpu/fixture.h"

namespace shardwell::test {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The driver's calls, as a program would make them.
struct ProgramsCuda {
  device::SharedLibrary library{"the CUDA driver", "libcuda.so.1"};
  SHARDWELL_IMPORT(cuCtxGetCurrent);
  SHARDWELL_IMPORT(cuThreadExchangeStreamCaptureMode);

  [[nodiscard]] CUcontext context() const {
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    return current;
  }

  [[nodiscard]] CUstreamCaptureMode capture_mode() const {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    cuThreadExchangeStreamCaptureMode(&mode);
    const CUstreamCaptureMode found = mode;
    cuThreadExchangeStreamCaptureMode(&mode);
    return found;
  }
};

using Context = WithGpu;

TEST_F(Context, OurCallsSpareAGraphCaptureAndLeaveTheThreadAsItWas) {
  const ProgramsCuda cuda;
  CUcontext before = cuda.context();
  ASSERT_EQ(cuda.capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  gpu_.driver().with_context([&] {
    EXPECT_NE(cuda.context(), nullptr);
    EXPECT_EQ(cuda.capture_mode(), CU_STREAM_CAPTURE_MODE_RELAXED);
  });
  EXPECT_EQ(cuda.capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_EQ(cuda.context(), before);
}

TEST_F(Context, AnotherThatIsCurrentIsRefused) {
  if (device::find_gpus().size() < 2) GTEST_SKIP() << "it takes a second GPU's context";
  const device::Gpu other(1);
  other.driver().with_context([&] {
    EXPECT_THAT([&] { gpu_.driver().make_current(); },
                ThrowsMessage<Error>(HasSubstr("context of its own")));
  });
}

}  // namespace
}  // namespace shardwell::test
