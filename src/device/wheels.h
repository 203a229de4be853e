#pragma once

// Finds libraries that pip installed. On many GPU machines NCCL and cuBLAS came only with PyTorch.

#include <filesystem>
#include <string>
#include <vector>

namespace shardwell::device {

/// Each `nvidia/*/lib/NAME` in a folder of Python packages: first in the one that this library is
/// installed in, if any, and then in those of the `python3` on the PATH. Runs that program.
[[nodiscard]] std::vector<std::filesystem::path> find_in_nvidia_wheels(const std::string& name);

}  // namespace shardwell::device
