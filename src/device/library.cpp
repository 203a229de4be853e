#include "device/library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <utility>

#include "shardwell/error.h"

namespace shardwell::device {

Library::Library(std::string title, const std::string& name, const std::string& folder)
    : title_(std::move(title)), handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const std::string why = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread.
  if (!folder.empty()) handle_ = dlopen((folder + "/" + name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    throw Error(ErrorCategory::device, fmt::format("{} cannot be loaded ({})", title_, why));
  }
}

void* Library::symbol(const char* name) const {
  void* const found = dlsym(handle_, name);
  if (found == nullptr) {
    throw Error(ErrorCategory::device, fmt::format("{} is too old: it lacks {}", title_, name));
  }
  return found;
}

}  // namespace shardwell::device
