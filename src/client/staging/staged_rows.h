#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "client/operations/operation.h"
#include "client/staging/id_bags.h"
#include "client/variable.h"
#include "store/table/row_merger.h"

namespace shardwell::client {

/// A step's rows for one table, with each key once, in memory that the ps ranks can read. A single
/// push of bags that travels in messages stays as bags, unless a ps must be sent its rows.
class StagedRows {
 public:
  StagedRows(const DeclaredVariable& table, wire::PushKind kind) : table_(table), kind_(kind) {}

  [[nodiscard]] wire::PushKind kind() const { return kind_; }

  /// `values` has a row for each id that `groups` was made from.
  void add(ClientState& state, const store::UniqueKeys& groups, std::span<const float> values);
  /// `gradients` has a row for each bag.
  void add(ClientState& state, IdBags bags, std::span<const float> gradients);

  /// Merges the lists of all calls to `add`. Call this before the functions below.
  void seal(ClientState& state);

  [[nodiscard]] wire::Address address() const {
    return lists_.empty() ? std::nullopt : memory_->address;
  }
  [[nodiscard]] std::size_t width() const { return table_.size; }
  /// Returns the announcement of the rows that belong to this ps.
  [[nodiscard]] wire::RowPush push(const ClientState& state, wire::PsIndex ps) const;
  /// Answers a ps with the rows or, if they are smaller, with the bags. That lasts until the next
  /// call.
  [[nodiscard]] wire::Request::Body answer(ClientState& state, const wire::FetchRows& fetch);
  /// Describes a value that must not be applied, as a phrase to follow the worker's name.
  [[nodiscard]] std::optional<std::string> fault() const;

 private:
  [[nodiscard]] std::span<const store::Key> keys() const {
    return bags_ ? bags_->unique->keys() : lists_.front().keys;
  }
  /// Makes the first list from `bags_`, if there are any and it is not made yet.
  void expand_bags(ClientState& state);
  /// Adds a list, and returns where the caller must write its metadata and values.
  std::pair<store::RowMetadata*, float*> append(ClientState& state,
                                                std::span<const store::Key> keys);
  /// Adds a list of zeros for these ids, and returns its values.
  float* append_zeros(ClientState& state, const store::UniqueKeys& groups);

  const DeclaredVariable& table_;
  wire::PushKind kind_;
  std::vector<store::SparseRows> lists_;
  RegionPool::Loan memory_;  // Holds the first list, usually the only one.
  std::vector<wire::Bytes> later_lists_;
  std::optional<IdBags> bags_;  // If they are the only push, and may travel in place of the rows.
  std::vector<float> bag_gradients_;
};

/// Copies the caller's rows, or the gradients of its bags, into a step.
class StageRowsOperation final : public Operation {
 public:
  using Ids = std::variant<std::shared_ptr<const store::UniqueKeys>, IdBags>;

  StageRowsOperation(std::shared_ptr<StagedRows> staged, Ids ids, std::span<const float> values)
      : Operation(Ordering::local),
        staged_(std::move(staged)),
        ids_(std::move(ids)),
        values_(values) {}

 private:
  void start(ClientState& state) override;

  std::shared_ptr<StagedRows> staged_;
  Ids ids_;
  std::span<const float> values_;
};

}  // namespace shardwell::client
