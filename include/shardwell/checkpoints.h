#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardwell {

/// When a job that has `Options::out` is saved. Name the fields that you set: later releases append
/// more.
struct Checkpoints {
  /// For `every_seconds`: fifty times as long as the last save took, from 30 seconds to ten
  /// minutes. On standing servers, every few seconds.
  static constexpr double kAdaptive = -1;

  /// One falls due after each step whose number is a multiple of this. 0 is never.
  std::uint64_t every_steps = 0;
  /// One falls due when this long has passed since the last. 0 is never.
  double every_seconds = kAdaptive;
  /// How many are kept.
  int keep = 3;
  /// By default the ps ranks save by themselves: when one falls due, and when the job ends, be it
  /// through a worker's failure. If this is set they save in `Worker::checkpoint`, and
  /// `StepResult::wants_checkpoint` says when. They then save a failing job only if a step has been
  /// given `Step::remember` since that call, or `Job::abort` is given bytes.
  bool manual = false;
  /// Whether SIGUSR1, SIGTERM and the first SIGINT call `Worker::interrupt`. The program's own
  /// handlers are left alone.
  bool on_signals = true;

  friend bool operator==(const Checkpoints&, const Checkpoints&) = default;
};

/// Where a job began.
struct Resumed {
  /// The steps that earlier runs have made. The next has this number plus 1.
  std::uint64_t step = 0;
  /// What was last given to `Step::remember` or `Worker::checkpoint` before the checkpoint.
  std::vector<std::byte> bytes;
  /// Whether the variables and `bytes` come from `Options::init_from`. `step` is then 0.
  bool is_inherited = false;
};

/// How long `Worker::checkpoint` blocks.
enum class Saving : std::uint8_t {
  in_background,  ///< Until its place among the steps is fixed. A failure is reported.
  to_the_end,     ///< Until it is stored. A failure ends the job.
};

/// The most that a program can have saved of its own.
inline constexpr std::size_t kMaxRememberedBytes = std::size_t{32} << 20U;

}  // namespace shardwell
