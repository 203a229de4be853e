// Stands in for cuda_driver.cpp and cublas.cpp in a build without the CUDA toolkit.

#include "device/blas.h"
#include "device/driver.h"
#include "shardwell/error.h"

namespace shardwell::device {
namespace {

[[noreturn]] void not_built() {
  throw Error(ErrorCategory::device,
              "this build has no CUDA support. Build it again with nvcc on the PATH");
}

}  // namespace

std::vector<GpuInfo> find_gpus() { not_built(); }
std::unique_ptr<Driver> open_driver(int /*ordinal*/) { not_built(); }
std::unique_ptr<Blas> open_blas(const Stream& /*stream*/, Precision /*precision*/) { not_built(); }

}  // namespace shardwell::device
