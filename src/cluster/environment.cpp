#include "cluster/environment.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "cluster/slurm.h"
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

std::size_t count_in(const std::optional<std::string>& text) {
  std::size_t number = 0;
  if (text) std::from_chars(text->data(), text->data() + text->size(), number);
  return number;
}

/// PMI has no variable that names the job, but the daemon at the other end of its socket serves
/// one.
std::optional<std::string> launchers_name_for_job(const Environment& environment) {
  if (auto name = environment("PMIX_NAMESPACE")) return name;
  const auto socket = environment("PMI_FD");
  ucred daemon{};
  socklen_t size = sizeof daemon;
  if (!socket ||
      getsockopt(static_cast<int>(count_in(socket)), SOL_SOCKET, SO_PEERCRED, &daemon, &size) != 0)
    return std::nullopt;
  return std::to_string(daemon.pid);
}

/// The variables in which a launcher gives a rank's place.
struct PlaceVariables {
  const char* size;
  const char* local_size;
  const char* local_rank;
};

constexpr std::array kMpiruns{PlaceVariables{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                             "OMPI_COMM_WORLD_LOCAL_RANK"},
                              PlaceVariables{"PMI_SIZE", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"}};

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
  std::optional<Compression> compression;
  if (options.compression != Compression()) compression = options.compression;
  fill(compression, environment, "SHARDWELL_COMPRESSION", parse_compression);
  options.compression = compression.value_or(Compression());
  fill(options.ps, environment, "SHARDWELL_PS", parse_ps);
  fill(options.role, environment, "SHARDWELL_ROLE", parse_role);
  if (!options.role && !environment("TF_CONFIG")) options.role = role_in_slurm(environment);
  if (!options.out) options.out = environment("SHARDWELL_OUT");
  if (!options.connect) options.connect = environment("SHARDWELL_CONNECT");
  return options;
}

bool is_under_mpirun(const Environment& environment) {
  return environment("OMPI_COMM_WORLD_SIZE") || environment("MPI_LOCALNRANKS");
}

std::optional<LauncherInfo> launch_of(const Environment& environment) {
  LauncherInfo launch{
      .variable = {},
      .is_srun = environment("SLURM_STEP_NUM_TASKS") && !is_under_mpirun(environment),
      .has_pmix = environment("PMIX_RANK").has_value(),
      .has_pmi = environment("PMI_RANK").has_value()};
  // Slurm's may describe mpirun's daemon, so it goes last.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto text = environment(name)) {
      launch.variable = name;
      std::from_chars(text->data(), text->data() + text->size(), launch.size);
      break;
    }
  }
  const bool is_lone_task = launch.is_srun && launch.size == 1 && !launch.has_pmix;
  const bool is_launched = !launch.variable.empty() || launch.has_pmix || launch.has_pmi;
  return is_launched && !is_lone_task ? std::optional(launch) : std::nullopt;
}

void check_is_alone(const Environment& environment) {
  for (const char* name : {"WORLD_SIZE", "HOROVOD_SIZE", "DMLC_NUM_WORKER", "PADDLE_TRAINERS_NUM",
                           "FLUX_JOB_SIZE", "JSM_NAMESPACE_SIZE"}) {
    if (count_in(environment(name)) <= 1) continue;
    throw Error(
        ErrorCategory::usage,
        fmt::format("{0}={1} says that this process is one of several, but their launcher is "
                    "not one that shardwell can join. Use mpirun, srun --mpi=pmix, "
                    "standing servers or, with shardwell.torch, torchrun; or unset {0} to have "
                    "each train alone",
                    name, count_in(environment(name))));
  }
}

std::optional<std::string> check_srun(const LauncherInfo& launch) {
  constexpr std::string_view kCure =
      "Use srun --mpi=pmix, or mpirun if srun --mpi=list does not have that";
  if (!launch.is_srun || launch.has_pmix) return std::nullopt;
  if (launch.has_pmi)
    return fmt::format(
        "srun offers PMI-2, which most builds of Open MPI cannot use. If MPI fails to start: {}",
        kCure);
  throw Error(ErrorCategory::usage,
              fmt::format("srun started {} tasks without PMIx, so Open MPI cannot join them. {}",
                          launch.size, kCure));
}

std::optional<LocalRanks> local_ranks_of(const Environment& environment) {
  constexpr std::size_t kMostNeighbours = 1 << 16;
  const auto job = launchers_name_for_job(environment);
  if (!job) return std::nullopt;
  LocalRanks here{*job};
  const auto* const mpirun = std::ranges::find_if(kMpiruns, [&](const PlaceVariables& names) {
    return environment(names.local_size).has_value();
  });
  if (mpirun != kMpiruns.end()) {
    const auto local_size = environment(mpirun->local_size);
    here.place = count_in(environment(mpirun->local_rank));
    const bool is_only_host = local_size == environment(mpirun->size);
    while (here.names.size() < std::min(count_in(local_size), kMostNeighbours)) {
      here.names.push_back(
          fmt::format("{}rank {}", is_only_host ? "" : "local ", here.names.size()));
    }
  } else if (const auto ranks = environment("SLURM_GTIDS")) {
    here.place = count_in(environment("SLURM_LOCALID"));
    std::istringstream list(*ranks);
    for (std::string rank; std::getline(list, rank, ',');) here.names.push_back("rank " + rank);
  }
  return here.place < here.names.size() ? std::optional(here) : std::nullopt;
}

void check_world_size(const LauncherInfo& launch, int world_size) {
  if (launch.size > 1 && world_size == 1) {
    throw Error(ErrorCategory::usage,
                fmt::format("the launcher started {} ranks ({}), but MPI finds this one alone, so "
                            "the launcher does not match the MPI library. Use that library's own "
                            "mpirun, or srun --mpi=pmix",
                            launch.size, launch.variable));
  }
}

}  // namespace shardwell::cluster
