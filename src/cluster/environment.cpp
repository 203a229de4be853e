#include "cluster/environment.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>
#include <sstream>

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

std::size_t number_in(const std::optional<std::string>& text) {
  std::size_t number = 0;
  if (text) std::from_chars(text->data(), text->data() + text->size(), number);
  return number;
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
  if (!options.out) options.out = environment("SHARDWELL_OUT");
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

std::optional<Neighbourhood> neighbourhood_of(const Environment& environment) {
  constexpr std::size_t kMostNeighbours = 1 << 16;
  const auto job = environment("PMIX_NAMESPACE");
  if (!job) return std::nullopt;
  Neighbourhood here{*job};
  if (const auto local_size = environment("OMPI_COMM_WORLD_LOCAL_SIZE")) {
    here.place = number_in(environment("OMPI_COMM_WORLD_LOCAL_RANK"));
    const bool is_only_host = local_size == environment("OMPI_COMM_WORLD_SIZE");
    while (here.names.size() < std::min(number_in(local_size), kMostNeighbours)) {
      here.names.push_back(
          fmt::format("{}rank {}", is_only_host ? "" : "local ", here.names.size()));
    }
  } else if (const auto ranks = environment("SLURM_GTIDS")) {
    here.place = number_in(environment("SLURM_LOCALID"));
    std::istringstream list(*ranks);
    for (std::string rank; std::getline(list, rank, ',');) here.names.push_back("rank " + rank);
  }
  return here.place < here.names.size() ? std::optional(here) : std::nullopt;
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
