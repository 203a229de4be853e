#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shardwell/checkpoints.h"
#include "shardwell/export.h"

namespace shardwell {

/// How commits become updates.
enum class Mode : std::uint8_t {
  sync,   ///< One update per step: the mean over the samples of all workers that take part.
  async,  ///< Each commit is an update of its own.
};

/// What a rank does.
enum class Role : std::uint8_t {
  ps,         ///< Holds shards and applies the optimizer.
  worker,     ///< Computes gradients.
  colocated,  ///< Both.
  evaluator,  ///< Reads each new checkpoint, and takes no part in steps.
};

/// How parameters and gradients travel. A named choice that cannot be had is an error.
enum class Transport : std::uint8_t {
  automatic,  ///< NCCL if it can be had; else one-sided where MPI offers it; else two-sided.
  one_sided,  ///< Loads and stores in a shared window on a host, `MPI_Rget` between hosts.
  two_sided,  ///< MPI send and receive.
  nccl,       ///< Tensors live on the ps ranks' GPUs. Every rank needs a GPU of its own.
};

/// Where the workers compute. A named choice that cannot be had is an error.
enum class Device : std::uint8_t {
  automatic,  ///< CUDA if every worker sees a GPU.
  cpu,        ///< CUDA is never loaded.
  cuda,       ///< Each worker gets a GPU, and may pass buffers that are on it.
};

/// How many ranks serve.
struct Ps {
  enum class Kind : std::uint8_t { automatic, dedicated, colocated };

  Kind kind = Kind::automatic;
  int count = 0;  ///< Of dedicated ranks.

  /// Colocated if every rank has a GPU of its own. Else one ps on each host that has two or more
  /// ranks; without such a host, one per four ranks.
  static constexpr Ps automatic() { return {}; }
  /// `count` ranks only serve. They are spread over the hosts, lowest local rank first.
  static constexpr Ps dedicated(int count) { return {Kind::dedicated, count}; }
  /// Every rank is a worker and also serves a shard.
  static constexpr Ps colocated() { return {Kind::colocated, 0}; }

  friend bool operator==(const Ps&, const Ps&) = default;
};

/// How tensors that have an optimizer shrink where they travel in messages. What is read from a
/// window on the same host stays exact, so the result then depends on the layout.
struct Compression {
  enum class Kind : std::uint8_t {
    none,
    float16,   ///< Both ways, scaled piece by piece so that nothing overflows.
    bfloat16,  ///< Both ways.
    top_k,     ///< A push sends its largest elements and carries the rest over. Pulls are bfloat16.
  };

  Kind kind = Kind::none;
  double share = 0.2;  ///< Of the elements that `top_k` sends.

  friend bool operator==(const Compression&, const Compression&) = default;
};

/// The choices of a job. Name the fields that you set: later releases append more.
///
/// All workers must make the same choices, `role` aside, and the ps ranks follow them.
struct Options {
  /// Unset: `SHARDWELL_MODE`, else sync.
  std::optional<Mode> mode{};
  /// Async only: a worker's commit number c waits until every active worker has made c - K.
  std::optional<int> staleness{};
  /// Unset: `SHARDWELL_PS`, else automatic.
  std::optional<Ps> ps{};
  /// This rank's role. Unset: `SHARDWELL_ROLE`, else it follows from `ps`, the rank and its host.
  std::optional<Role> role{};
  Transport transport = Transport::automatic;
  Device device = Device::cpu;
  /// Initial values are a function of this seed, the variable's name and the position in it.
  std::uint64_t seed = 0;
  /// Scales an update's gradients down so that their joint L2 norm is at most this. 0 is off.
  double clip_norm = 0;
  /// The job ends with a `diverged` error when this many steps in a row are rejected.
  int max_rejections = 50;
  /// What a ps may spend on data in transit, however many workers there are. At least 1 MiB.
  /// Unset: 64 MiB, or 512 MiB where tensors live on GPUs.
  std::optional<std::size_t> buffer_bytes{};
  /// Each rank's room for one-sided transfers; what does not fit travels in messages. Unset: its
  /// share of half the host's free shared memory, of which other hosts read only the first 256 MiB,
  /// because a network card may pin all that they can read.
  std::optional<std::size_t> window_bytes{};
  /// What each ps may hold in variables; a table does not grow past it. Unset: the ps ranks of a
  /// host share three quarters of what it, and their cgroup, have free at the start.
  std::optional<std::size_t> memory_limit{};
  /// A folder that every ps reaches, for the job's checkpoints. The job resumes from the newest
  /// that is there. Unset: `SHARDWELL_OUT`, else nothing is saved.
  std::optional<std::string> out{};
  Checkpoints checkpoints{};
  /// Another job's `out`, or one of its checkpoints. While this job has no checkpoint of its own,
  /// it starts at step 0 with that one's variables and optimizer state.
  std::optional<std::string> init_from{};
  /// The seconds of silence after which a rank counts as lost, from 1 up; also how long ranks wait
  /// for each other to start. A rank that computes is not silent.
  double timeout = 120;
  /// "HOST:PORT,..." of standing servers, which `shardwell serve` starts. This process is then one
  /// of their workers, needs no launcher, and leaves `out` to them. Unset: `SHARDWELL_CONNECT`,
  /// else what `TF_CONFIG` says. Such workers must agree only in `mode`, `staleness`, `seed` and
  /// `clip_norm`, and cannot set `transport`, `memory_limit`, `init_from` or `evaluators`.
  std::optional<std::string> connect{};
  /// Standing servers keep jobs of different names apart. Without a name a worker joins the job
  /// "default", and is refused if it first declares a variable otherwise than that job's first did.
  std::string job{};
  /// Holds the secret that servers and workers share. Unset: `SHARDWELL_SECRET`, else
  /// `SHARDWELL_SECRET_FILE`, else on loopback one that is made for the user.
  std::optional<std::string> secret_file{};
  /// For slow links. Not for tensors that live on GPUs. None: `SHARDWELL_COMPRESSION`.
  Compression compression{};
  /// So many of the last ranks that were given no role are evaluators. It needs `out`.
  int evaluators = 0;
  /// A file for a timeline of every rank, which Perfetto opens. A worker of standing servers adds
  /// a number to the name, and writes only its own.
  std::optional<std::string> trace{};
};

/// The words used by flags and environment variables. A parser throws a usage error that lists
/// the choices.
[[nodiscard]] SHARDWELL_API std::string_view to_string(Mode mode);
[[nodiscard]] SHARDWELL_API std::string_view to_string(Role role);
[[nodiscard]] SHARDWELL_API std::string_view to_string(Transport transport);
[[nodiscard]] SHARDWELL_API std::string_view to_string(Device device);
[[nodiscard]] SHARDWELL_API Mode parse_mode(std::string_view text);
[[nodiscard]] SHARDWELL_API Role parse_role(std::string_view text);
[[nodiscard]] SHARDWELL_API Transport parse_transport(std::string_view text);
[[nodiscard]] SHARDWELL_API Device parse_device(std::string_view text);
[[nodiscard]] SHARDWELL_API Ps parse_ps(std::string_view text);
[[nodiscard]] SHARDWELL_API Compression parse_compression(std::string_view text);

}  // namespace shardwell
