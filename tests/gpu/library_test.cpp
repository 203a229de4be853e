// Where NCCL and cuBLAS are looked for.

#include "device/library.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "shardwell/error.h"

namespace shardwell::test {
namespace {

/// Has the C library under a new name, in the place where a wheel of NVIDIA's would put it.
class Wheel : public ::testing::Test {
 protected:
  static constexpr const char* kName = "libonly_in_a_wheel.so.2";

  Wheel() {
    Dl_info libc{};
    dladdr(dlsym(RTLD_NEXT, "getpid"), &libc);
    std::filesystem::create_directories(packages_ / "nvidia/any/lib");
    std::filesystem::create_symlink(libc.dli_fname, packages_ / "nvidia/any/lib" / kName);
  }
  void TearDown() override { std::filesystem::remove_all(packages_); }

  std::filesystem::path packages_ =
      std::filesystem::temp_directory_path() / ("site 'packages' " + std::to_string(getpid()));
};

// NOLINTBEGIN(*-mt-unsafe)
TEST_F(Wheel, IsFoundOnPythonsPathButNotInTheWorkingDirectory) {
  const auto load = [] { return device::SharedLibrary("it", kName, "/nowhere"); };
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(packages_);
  EXPECT_THAT(load, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("NVIDIA's wheel")));
  std::filesystem::current_path(before);

  setenv("PYTHONPATH", packages_.c_str(), 1);
  EXPECT_EQ(load().function<pid_t()>("getpid")(), getpid());
  unsetenv("PYTHONPATH");
}
// NOLINTEND(*-mt-unsafe)

}  // namespace
}  // namespace shardwell::test
