#include "device/wheels.h"

#include <dlfcn.h>

#include <cstdio>
#include <sstream>

namespace shardwell::device {
namespace {

namespace fs = std::filesystem;

/// The module search path of `python3`, or nothing if there is no such program.
std::vector<fs::path> python_path() {
  constexpr const char* kCommand = R"(python3 -c 'import sys; print(*sys.path, sep="\0", end="")')"
                                   " </dev/null 2>/dev/null";
  std::stringstream output;
  // NOLINTNEXTLINE(*-command-processor, cert-env33-c): the command is a constant.
  if (FILE* const python = popen(kCommand, "re")) {
    for (int byte = 0; (byte = std::fgetc(python)) != EOF;) output.put(static_cast<char>(byte));
    pclose(python);
  }
  std::vector<fs::path> folders;
  for (std::string folder; std::getline(output, folder, '\0');) {
    if (folder.starts_with('/')) folders.emplace_back(folder);  // Not the working directory.
  }
  return folders;
}

std::vector<fs::path> package_folders() {
  std::vector<fs::path> folders = python_path();
  Dl_info own{};
  if (dladdr(reinterpret_cast<const void*>(&package_folders), &own) == 0) return folders;
  const fs::path above = fs::path(own.dli_fname).parent_path().parent_path();
  if (above.filename() == "site-packages" || above.filename() == "dist-packages")
    folders.insert(folders.begin(), above);
  return folders;
}

}  // namespace

std::vector<fs::path> find_in_nvidia_wheels(const std::string& name) {
  std::vector<fs::path> found;
  for (const fs::path& packages : package_folders()) {
    std::error_code absent;
    for (const auto& wheel : fs::directory_iterator(packages / "nvidia", absent)) {
      const fs::path library = wheel.path() / "lib" / name;
      if (fs::exists(library, absent)) found.push_back(library);
    }
  }
  return found;
}

}  // namespace shardwell::device
