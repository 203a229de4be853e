#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <span>
#include <vector>

#include "server/gatherer.h"
#include "store/blocks.h"
#include "store/change.h"

namespace shardwell::server {

/// All pushes of one step to one tensor's shard.
struct Input {
  wire::VariableId variable = 0;
  store::ShardLayout layout;
  std::vector<Part> parts;
  bool is_gradient = false;
  store::Change change{};
  std::vector<Part> ignored{};  ///< Those that an assignment overrides.
  bool was_measured = false;    ///< Whether this step has already computed its norm.

  /// The parts, and then the ignored ones.
  template <class Visit>
  void for_each_part(Visit visit) const {
    for (const Part& part : parts) visit(part);
    for (const Part& part : ignored) visit(part);
  }
};

/// One pass over every chunk of some shards, in no fixed order.
struct Sweep {
  using Use =
      std::function<void(std::size_t input, std::uint64_t piece, std::span<const kernels::Source>)>;

  std::span<const Input> inputs;  ///< They must live until `done` is called.
  Use use;
  /// Called after the last `use`. It may start another sweep.
  std::function<void()> done;
};

/// Aggregates the workers' dense pushes chunk by chunk. Concurrent aggregations take turns, so that
/// one slow link does not block the others.
class Sweeper {
 public:
  Sweeper(const wire::Context& context, const Lost& lost) : gatherer_(context, lost) {}

  void start(Sweep sweep) { running_.push_back({std::move(sweep)}); }
  [[nodiscard]] Gatherer& gatherer() { return gatherer_; }
  [[nodiscard]] const Gatherer& gatherer() const { return gatherer_; }

  /// Processes about one chunk. Returns false if there was nothing to do.
  bool advance();

  /// The bytes of values that sweeps have taken from workers.
  [[nodiscard]] std::uint64_t bytes_in() const { return bytes_in_; }

 private:
  struct Running {
    Sweep sweep;
    std::uint32_t input = 0;  // The next piece to start.
    std::uint32_t piece = 0;
    std::uint64_t open = 0;  // The elements of pieces that are started and not yet used.

    [[nodiscard]] bool all_started() const { return input == sweep.inputs.size(); }
    /// Eight chunks in flight fill a link. More would leave the cache before they are used.
    [[nodiscard]] bool wants_more() const {
      return !all_started() && open < 8 * store::kPieceElements;
    }
  };

  std::uint64_t start_next_piece(Running& running);
  bool finish_one();

  Gatherer gatherer_;
  std::list<Running> running_;
  std::uint64_t bytes_in_ = 0;
};

}  // namespace shardwell::server
