#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "wire/archive.h"
#include "wire/port.h"

namespace shardwell::server {

/// One ps's share of a large collective: fetches its slices from the workers, combines them in
/// worker order, and sends each to the workers that want it. It holds no more than the collective
/// budget.
///
/// A worker that is lost meanwhile is left out of the slices that still lack its bytes.
class SliceExchange {
 public:
  /// `lost` is the set of workers that have left or died, and outlives the exchange.
  SliceExchange(const wire::JobContext& context, wire::SpreadCollective spread,
                const std::set<wire::WorkerIndex>& lost);

  /// Whether these bytes have been asked of this worker, and have not come yet.
  [[nodiscard]] bool expects(wire::WorkerIndex worker, const wire::CollectiveSlice& payload) const;
  void receive(wire::WorkerIndex worker, const wire::CollectiveSlice& payload);
  /// REQUIRES: the worker has been added to the lost workers.
  void lose(wire::WorkerIndex worker);

  /// Asks for the next slice, or ends the exchange. Returns false if it could do neither.
  bool advance();
  [[nodiscard]] bool is_over() const { return is_over_; }

 private:
  using Participant = wire::SpreadCollective::Participant;

  /// A range of the inputs that has one set of senders and one of recipients.
  struct Region {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    const Participant* sender = nullptr;     // Null: all send, and their bytes are reduced.
    const Participant* recipient = nullptr;  // Null: all get the result.
  };

  struct Slice {
    const Region* region = nullptr;
    std::uint64_t offset = 0;  // Within the region.
    std::uint64_t bytes = 0;
    std::set<wire::WorkerIndex> awaited{};
    std::map<wire::WorkerIndex, wire::Bytes> early{};  // Those that came before their turn.
    wire::Bytes total{};
  };
  using Slices = std::map<std::uint64_t, Slice>;

  void list_regions();
  [[nodiscard]] bool is_mine(const Region& region, std::uint64_t slice) const;
  void fetch(std::uint64_t number, Slice slice);
  void add(Slice& slice, std::span<const std::byte> data) const;
  void catch_up(Slices::iterator entry);
  void deliver(Slice slice);

  wire::JobContext context_;
  wire::SpreadCollective spread_;
  const std::set<wire::WorkerIndex>& lost_;
  std::vector<Region> regions_;
  std::uint64_t slice_bytes_;
  std::size_t most_open_;

  std::size_t next_region_ = 0;
  std::uint64_t next_offset_ = 0;
  std::uint64_t next_number_ = 0;
  Slices open_;
  std::string fault_;
  bool is_over_ = false;
};

}  // namespace shardwell::server
