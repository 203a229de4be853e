#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <vector>

#include "server/update/chunk_fetcher.h"
#include "store/table/row_merger.h"
#include "wire/port.h"

namespace shardwell::server {

/// One pass over all rows that a step has pushed to tables.
struct SparseAggregation {
  using Use = std::function<void(const SparseInput& input, wire::PushKind kind,
                                 std::span<const store::SparseRows> lists)>;

  std::vector<const SparseInput*> inputs;  ///< Each has at least one push, and lives until `done`.
  /// Receives the workers' rows for a key range, once for each kind of push: gradients,
  /// assignments, additions, then erasures. Lists are in worker order, reversed for assignments so
  /// that the lowest wins.
  Use use;
  /// Is told whether all rows came, which they do unless a worker is lost.
  std::function<void(bool is_whole)> done;
};

/// Collects the workers' table rows in bounded memory, one slice of the key range at a time. Rows
/// in a mapped window are read in place, and the rest are fetched.
class SparseAggregator {
 public:
  SparseAggregator(const wire::JobContext& context, const LostWorkers& lost)
      : context_(context), lost_(lost) {}

  void start(SparseAggregation aggregation) { running_.push_back({std::move(aggregation)}); }
  /// Whether this is what was asked of the worker.
  [[nodiscard]] bool expects(wire::WorkerIndex worker, const wire::PushedRows& payload) const;
  [[nodiscard]] bool expects(wire::WorkerIndex worker, const wire::PushedBags& payload) const;
  void receive(const wire::PushedRows& payload);
  void receive(const wire::PushedBags& payload);
  /// Stops waiting for the worker's rows. REQUIRES: it has been added to the lost workers.
  void lose(wire::WorkerIndex worker);

  /// Processes about one slice. Returns false if there was nothing to do.
  bool advance();

  [[nodiscard]] std::uint64_t bytes_in() const { return bytes_in_; }

 private:
  /// How an input is cut into slices.
  struct SliceBounds {
    std::vector<store::Key> lasts;  // The last key of each.
    std::uint64_t bytes = 0;        // In each, about.
  };

  struct Running {
    SparseAggregation aggregation;
    std::size_t input = 0;  // The next slice to start.
    std::size_t slice = 0;
    SliceBounds cut{};  // Of that input.
    std::size_t open = 0;
    bool is_whole = true;
  };

  /// Bags become rows only when their slice is whole, so that the rows are used while in the cache.
  struct FetchedBags {
    std::uint32_t part = 0;
    wire::UnpackedBags bags;
    std::vector<float> gradients;
  };

  struct Slice {
    Running* running = nullptr;
    std::size_t input = 0;
    std::uint64_t bytes = 0;
    std::vector<store::SparseRows> parts{};
    std::list<store::OwnedRows> fetched{};
    std::vector<FetchedBags> fetched_bags{};
    std::map<std::uint32_t, store::KeyRange> awaited{};  // By part.

    void keep(std::uint32_t part, store::OwnedRows rows);
    [[nodiscard]] const SparseInput& source() const { return *running->aggregation.inputs[input]; }
  };

  [[nodiscard]] SliceBounds cut(const SparseInput& input) const;
  /// Returns the input whose part was asked of the worker for such keys, or null.
  [[nodiscard]] const SparseInput* asked_of(wire::WorkerIndex worker, std::uint64_t slice,
                                            std::uint32_t part,
                                            std::span<const store::Key> keys) const;
  /// Returns the slice, which no longer waits for this part.
  Slice& accept(std::uint64_t slice, std::uint32_t part);
  [[nodiscard]] static store::OwnedRows expand(FetchedBags& fetched, std::size_t width);
  bool start_slice();
  void finish(Slice& slice);

  wire::JobContext context_;
  const LostWorkers& lost_;
  std::list<Running> running_;
  std::map<std::uint64_t, Slice> slices_;  // By the number that fetches carry.
  std::uint64_t slices_started_ = 0;
  std::uint64_t bytes_open_ = 0;
  std::uint64_t bytes_in_ = 0;
  std::vector<store::SparseRows> chosen_;
};

}  // namespace shardwell::server
