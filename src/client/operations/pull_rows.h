#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "client/operations/operation.h"
#include "client/staging/id_bags.h"
#include "client/variable.h"
#include "store/table/keys.h"

namespace shardwell::client {

/// Pulls table rows: asks each ps for its unique keys in chunks, then expands them to the caller's
/// ids or pools them. A ps on the same host writes straight into this worker's window.
class PullRowsOperation final : public Operation {
 public:
  PullRowsOperation(const DeclaredVariable& table, std::shared_ptr<const store::UniqueKeys> groups,
                    bool as_new, std::span<float> rows)
      : Operation(Ordering::shared),
        table_(table),
        groups_(std::move(groups)),
        as_new_(as_new),
        rows_(rows) {}
  PullRowsOperation(const DeclaredVariable& table, IdBags bags, std::span<float> sums)
      : PullRowsOperation(table, bags.unique, true, sums) {
    bags_ = std::move(bags);
  }

 private:
  void start(ClientState& state) override;
  bool advance(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  void ask(ClientState& state, wire::PsIndex ps);

  const DeclaredVariable& table_;
  std::shared_ptr<const store::UniqueKeys> groups_;
  std::optional<IdBags> bags_;
  bool as_new_;
  std::span<float> rows_;
  std::vector<store::ElementRange> unasked_;  // By ps: the unique keys not yet requested.
  // From each chunk's first key index to its size.
  std::map<std::uint64_t, std::uint64_t> awaited_;
  RegionPool::Loan distinct_;  // One row for each unique key.
  std::vector<std::uint32_t> numbers_;
  std::uint64_t arrived_ = 0;
};

/// Fetches the next rows in key order.
class ScanOperation final : public Operation {
 public:
  struct Cursor {
    wire::PsIndex ps = 0;
    store::Key from = 0;
  };

  ScanOperation(const DeclaredVariable& table, Cursor cursor)
      : Operation(Ordering::shared), table_(table), cursor_(cursor) {}

  [[nodiscard]] std::span<const std::uint64_t> ids() const { return ids_; }
  [[nodiscard]] std::span<const float> rows() const { return rows_; }
  /// The cursor for the next scan, or nothing at the end of the table.
  [[nodiscard]] std::optional<Cursor> next() const { return next_; }

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  const DeclaredVariable& table_;
  Cursor cursor_;
  std::vector<std::uint64_t> ids_;
  std::vector<float> rows_;
  std::optional<Cursor> next_;
};

}  // namespace shardwell::client
