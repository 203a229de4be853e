#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "shardwell/buffer.h"
#include "shardwell/checkpoints.h"
#include "shardwell/counter.h"
#include "shardwell/export.h"
#include "shardwell/options.h"
#include "shardwell/queue.h"
#include "shardwell/step.h"
#include "shardwell/table.h"
#include "shardwell/tensor.h"

namespace shardwell {

/// How `Worker::all_reduce` combines values.
enum class Reduction : std::uint8_t { sum, min, max };

/// What one ps holds and has moved.
struct ShardStats {
  std::uint64_t bytes = 0;      ///< Parameters, optimizer state and tables' indexes.
  std::uint64_t rows = 0;       ///< Of tables.
  std::uint64_t bytes_in = 0;   ///< Gradients and values that it took.
  std::uint64_t bytes_out = 0;  ///< Pulled from it, up to each worker's last commit or `shards`.
};

/// The seconds that a worker has spent since it joined.
struct Timing {
  double compute = 0;  ///< In the program's own code.
  double push = 0;
  double pull = 0;
  double wait = 0;  ///< In commits, collectives and queues: for the ps ranks and other workers.
};

/// A worker's way into the job.
///
/// Calls take effect in program order. A worker and all that it hands out belong to one thread at
/// a time. After the job has ended their calls throw a usage error.
class SHARDWELL_API Worker {
 public:
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  Worker(Worker&&) = delete;
  Worker& operator=(Worker&&) = delete;
  ~Worker() = default;

  /// This worker's place among the workers, from 0. On standing servers it is the lowest that was
  /// free when it joined, unless `TF_CONFIG` names a free one.
  [[nodiscard]] int index() const noexcept;
  /// How many workers the job started with. On standing servers: how many it had when this one
  /// joined, or as many as `TF_CONFIG` lists.
  [[nodiscard]] int count() const noexcept;
  /// Whether this is the worker that should print and write results.
  [[nodiscard]] bool is_chief() const noexcept { return index() == 0; }
  /// How many ranks serve.
  [[nodiscard]] int ps_count() const noexcept;
  /// Whether this rank also serves.
  [[nodiscard]] bool is_colocated() const noexcept;
  [[nodiscard]] Mode mode() const noexcept;
  /// The path in use: "one-sided", "two-sided", "mixed" (one-sided only within each host),
  /// "in-process", "socket" or "nccl". If workers have GPUs but tensors live on hosts, "staged "
  /// comes first.
  [[nodiscard]] std::string_view transport() const noexcept;
  /// This worker's GPU, as `cudaSetDevice` takes it, if it has one. That is the one that the
  /// program had made current before the job began; if there was none, it is made current for the
  /// job.
  [[nodiscard]] std::optional<int> gpu() const noexcept;

  /// Declares a tensor: creates it if the name is new, else refers to the one that exists.
  ///
  /// Another shape or kind of optimizer is a usage error. Other hyperparameters replace the old
  /// ones, unless a lower worker gave those and the job is not elastic. So that worker 0 decides
  /// how a tensor starts, a new one waits until each lower worker declares it, commits, waits, sits
  /// out or leaves; in async mode only a tensor that starts from `Values` does.
  [[nodiscard]] Tensor tensor(std::string_view name, const Shape& shape,
                              const TensorOptions& options = {});

  /// Declares a table whose rows have `width` floats, by the same rules.
  [[nodiscard]] Table table(std::string_view name, std::size_t width,
                            const TableOptions& options = {});

  /// These refer to a variable that exists, and change nothing about how it is trained. Under a
  /// launcher, a worker that only reads must also `sit_out`.
  [[nodiscard]] std::optional<Tensor> find_tensor(std::string_view name);
  [[nodiscard]] std::optional<Table> find_table(std::string_view name);

  /// `Tensor::view` of each. Between hosts that takes one round trip, and not one for each tensor.
  [[nodiscard]] std::vector<std::span<const float>> view(std::span<const Tensor> tensors);

  /// Opens a step whose gradients are means over `samples` samples. One can be open at a time.
  Step step(std::size_t samples);

  /// Tells the others not to wait for this worker until it next commits. A worker that only reads
  /// calls this once, since nothing else tells it from one that is slow.
  void sit_out();

  /// A number that rises when this worker commits, or lets steps pass without it. In sync mode,
  /// what it has pulled ahead of time is still current while this stays the same.
  [[nodiscard]] std::uint64_t generation() const;

  /// Whether the job is on standing servers, where workers come and go. One that has just joined
  /// sits out until its first commit.
  [[nodiscard]] bool is_elastic() const noexcept;

  /// Where this run began. On standing servers: where the job stood when this worker joined.
  [[nodiscard]] const Resumed& resumed() const noexcept;

  /// Where the job stands now: its last step, and the bytes that were last remembered.
  [[nodiscard]] Resumed recall();

  /// Whether the job has a folder for checkpoints.
  [[nodiscard]] bool has_checkpoints() const noexcept;

  /// Whether one of this worker's steps has said that the job is interrupted. Then leave, and the
  /// job ends as `interrupted` once it is saved. So it does if this worker commits again, and that
  /// commit has no effect. Under `Checkpoints::manual` the workers may first make 16 more steps,
  /// until they call `checkpoint`.
  [[nodiscard]] bool should_stop() const;

  /// Asks the job to stop after its next step, as SIGUSR1 does. On standing servers only this
  /// worker stops.
  void interrupt();

  /// Saves the job with the lowest caller's `bytes`, once every worker that steps wait for has
  /// called this too, or waits in a collective. Throws a usage error unless it `has_checkpoints`.
  void checkpoint(Buffer<const std::byte> bytes = {}, Saving saving = Saving::in_background);

  /// Refers to the counter of this name.
  [[nodiscard]] Counter counter(std::string_view name);

  /// Refers to the work queue of this name.
  [[nodiscard]] WorkQueue work_queue(std::string_view name);

  /// Opens a queue: creates it if the name is new. Other fields or options are a usage error.
  /// Names that start with "shardwell/" are the library's own.
  [[nodiscard]] Queue queue(std::string_view name, std::vector<Field> fields,
                            const QueueOptions& options = {});

  // Collectives involve every worker that has not left. One that waits in a collective sits steps
  // out meanwhile. Workers that meet in different collectives end the job with a usage error.

  /// Blocks until all workers have called it.
  void barrier();

  /// Replaces `values` with their reduction over the workers, taken in worker order.
  void all_reduce(Buffer<float> values, Reduction reduction = Reduction::sum);
  void all_reduce(Buffer<double> values, Reduction reduction = Reduction::sum);
  void all_reduce(Buffer<std::int64_t> values, Reduction reduction = Reduction::sum);

  /// Reduces `values` likewise, but gives each worker only the block with its `index`. `values` has
  /// a block of the size of `block` for each worker.
  void reduce_scatter(Buffer<const float> values, Buffer<float> block,
                      Reduction reduction = Reduction::sum);
  void reduce_scatter(Buffer<const double> values, Buffer<double> block,
                      Reduction reduction = Reduction::sum);
  void reduce_scatter(Buffer<const std::int64_t> values, Buffer<std::int64_t> block,
                      Reduction reduction = Reduction::sum);

  /// Replaces `bytes` with those of worker `root`. Sizes must agree.
  void broadcast(Buffer<std::byte> bytes, int root = 0);

  /// The same for any contiguous container of plain values.
  template <class Container,
            class T = std::remove_pointer_t<decltype(std::data(std::declval<Container&>()))>>
  void broadcast(Container&& values, int root = 0) {
    static_assert(std::is_trivially_copyable_v<T>);
    broadcast(Buffer<T>(values).template as<std::byte>(), root);
  }

  /// Every worker's bytes, by `index`. Sizes may differ. A worker that has left has none, or no
  /// place at the end.
  [[nodiscard]] std::vector<std::vector<std::byte>> all_gather(Buffer<const std::byte> bytes);

  /// The same for any contiguous container of plain values.
  template <class Container,
            class T = std::remove_cvref_t<decltype(*std::data(std::declval<const Container&>()))>>
  [[nodiscard]] std::vector<std::vector<T>> all_gather(const Container& values) {
    std::vector<std::vector<T>> all;
    for (const std::vector<std::byte>& bytes : all_gather(bytes_of(values))) {
      const auto* const first = reinterpret_cast<const T*>(bytes.data());
      all.emplace_back(first, first + bytes.size() / sizeof(T));
    }
    return all;
  }

  [[nodiscard]] Timing timing() const;

  /// Asks each ps for its figures, in ps order.
  [[nodiscard]] std::vector<ShardStats> shards();

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL explicit Worker(std::shared_ptr<runtime::RankRuntime> node);

  std::shared_ptr<runtime::RankRuntime> node_;
};

}  // namespace shardwell
