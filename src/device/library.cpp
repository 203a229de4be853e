#include "device/library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <utility>

#include "device/wheels.h"
#include "shardwell/error.h"

namespace shardwell::device {

namespace {

void* load(const std::filesystem::path& path) {
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

std::string why_not() { return dlerror(); }  // NOLINT(concurrency-mt-unsafe): it is per thread.

}  // namespace

SharedLibrary::SharedLibrary(std::string title, const std::string& name)
    : title_(std::move(title)), handle_(load(name)) {
  if (handle_ == nullptr)
    throw Error(ErrorCategory::device, fmt::format("{} cannot be loaded ({})", title_, why_not()));
}

SharedLibrary::SharedLibrary(std::string title, const std::string& name,
                             const std::string& build_folder)
    : title_(std::move(title)), handle_(load(name)) {
  if (handle_ != nullptr) return;
  const std::string why = why_not();
  handle_ = load(std::filesystem::path(build_folder) / name);
  if (handle_ != nullptr) return;
  for (const std::filesystem::path& path : find_in_nvidia_wheels(name)) {
    handle_ = load(path);
    if (handle_ != nullptr) return;
  }
  throw Error(ErrorCategory::device,
              fmt::format("{} cannot be loaded ({}). Add its folder to LD_LIBRARY_PATH, or put a "
                          "python3 that has NVIDIA's wheel of it first on the PATH",
                          title_, why));
}

void* SharedLibrary::symbol(const char* name) const {
  void* const found = dlsym(handle_, name);
  if (found == nullptr) {
    throw Error(ErrorCategory::device, fmt::format("{} is too old: it lacks {}", title_, name));
  }
  return found;
}

}  // namespace shardwell::device
