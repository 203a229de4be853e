#include "cluster/environment.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "shardwell/error.h"

namespace shardwell::cluster {
namespace {

template <class T, class Parse>
void fill(std::optional<T>& choice, const Environment& environment, const char* name, Parse parse) {
  const auto text = environment(name);
  if (choice || !text) return;
  try {
    choice = parse(*text);
  } catch (const Error& error) {
    throw Error(error.category(), fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace

Environment process_environment() {
  return [](const char* name) -> std::optional<std::string> {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): read at start-up.
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
  };
}

Options with_environment(Options options, const Environment& environment) {
  fill(options.mode, environment, "SHARDWELL_MODE", parse_mode);
  fill(options.ps, environment, "SHARDWELL_PS", parse_ps);
  fill(options.role, environment, "SHARDWELL_ROLE", parse_role);
  return options;
}

std::optional<Launch> launch_of(const Environment& environment) {
  // Under mpirun inside an allocation, Slurm's variables describe mpirun's daemon, so they go last.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto text = environment(name)) {
      Launch launch{.variable = name};
      std::from_chars(text->data(), text->data() + text->size(), launch.size);
      return launch;
    }
  }
  for (const char* name : {"PMIX_RANK", "PMI_RANK"}) {
    if (environment(name)) return Launch{.variable = name};
  }
  return std::nullopt;
}

void check_world_size(const Launch& launch, int world_size) {
  if (launch.size > 1 && world_size == 1) {
    throw Error(ErrorCategory::usage,
                fmt::format("the launcher started {} ranks ({}), but MPI finds this one alone, so "
                            "the launcher does not match the MPI library. Use that library's own "
                            "mpirun, or srun --mpi=pmix",
                            launch.size, launch.variable));
  }
}

}  // namespace shardwell::cluster
