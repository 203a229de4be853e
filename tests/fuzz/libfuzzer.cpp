// libFuzzer's way in. SHARDWELL_FUZZ names the target, and the first argument is the folder of its
// training data, which gets the seeds. scripts/fuzz runs it.

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "cluster/environment.h"
#include "tests/fuzz/target.h"

namespace {

namespace fuzz = shardwell::fuzz;

const fuzz::Target& chosen_target() {
  static const auto target = std::ranges::find(
      fuzz::kTargets, shardwell::cluster::process_environment()("SHARDWELL_FUZZ").value_or(""),
      &fuzz::Target::name);
  fuzz::expect(target != fuzz::kTargets.end(), "SHARDWELL_FUZZ names a target");
  return **target;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::filesystem::path training_data = *count > 1 ? (*arguments)[1] : "";
  if (!is_directory(training_data)) return 0;
  for (int number = 0; const std::string& seed : chosen_target().seeds())
    std::ofstream(training_data / fmt::format("seed-{}", ++number), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  fuzz::takes(chosen_target(), {data, size});
  return 0;
}
