#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "client/commit.h"
#include "client/coordination.h"
#include "client/declare.h"
#include "client/grouper.h"
#include "client/link.h"
#include "client/operation.h"
#include "client/pull_rows.h"

namespace shardwell::client {

/// A worker's side of the protocol. It has no thread, no clock and no I/O.
///
/// Each call of the API checks its arguments, throwing a usage error that leaves all as it was, and
/// queues an operation. `advance` and `receive` then carry the queue out through the port; an
/// exception from those two ends the job.
class Client {
 public:
  explicit Client(const wire::Context& context) : link_(context) {}

  std::shared_ptr<DeclareOperation> declare(store::VariableSpec spec,
                                            std::span<const float> values);
  std::shared_ptr<Operation> pull(const Variable& variable, std::span<float> values);
  /// The shard's own memory, if it is the whole tensor and holds still until this worker's next
  /// commit. Its last commit must be done.
  std::optional<std::span<const float>> values_in_place(const Variable& variable);
  /// `as_new` says whether an id without a row reads as its initial values.
  std::shared_ptr<Operation> pull(const Variable& table, std::span<const std::uint64_t> ids,
                                  bool as_new, std::span<float> rows);
  std::shared_ptr<ScanOperation> scan(const Variable& table, ScanOperation::Cursor cursor);

  // One step is open at a time, from `open_step` to `commit` or `drop_step`.
  void open_step(std::uint64_t samples);
  std::shared_ptr<Operation> push(Variable& variable, wire::PushKind kind,
                                  std::span<const float> values);
  std::shared_ptr<Operation> push(const Variable& table, wire::PushKind kind,
                                  std::span<const std::uint64_t> ids, std::span<const float> rows);
  std::span<float> lend_gradient(Variable& variable);
  /// For one variable or, given null, for all that have an optimizer.
  void set_learning_rate(const Variable* variable, double lr);
  std::shared_ptr<CommitOperation> commit();
  void drop_step() { draft_.reset(); }

  std::shared_ptr<Operation> collective(wire::Collective collective, std::span<std::byte> data);
  std::shared_ptr<CountOperation> count(std::string name, std::int64_t amount);
  std::shared_ptr<ReportOperation> report(std::optional<wire::VariableId> only = {});
  std::shared_ptr<Operation> sit_out();
  std::shared_ptr<Operation> leave();

  /// Takes back an operation whose turn has not come. False if it has.
  bool cancel(Operation& operation);

  /// Does a bounded amount of work. False if there is none until the next event.
  bool advance();
  void receive(wire::Rank from, const wire::Reply& reply);

  [[nodiscard]] bool is_idle() const { return queue_.empty(); }
  /// Whether a commit has been queued and not yet applied.
  [[nodiscard]] bool is_committing() const { return last_commit_ && !last_commit_->done(); }

 private:
  template <class T, class... Arguments>
  std::shared_ptr<T> submit(Arguments&&... arguments);
  std::shared_ptr<Staged> stage(Variable& variable, wire::PushKind kind);
  /// Finds or makes the variable's entry in one of the draft's maps.
  template <class T, class Make>
  std::shared_ptr<T> stage(std::map<wire::VariableId, std::shared_ptr<T>>& pushes,
                           const Variable& variable, wire::PushKind kind, Make make);
  void check_rows(const Variable& table, std::size_t ids, std::size_t size) const;
  void check_size(const Variable& variable, std::size_t size) const;
  [[noreturn]] void refuse(const std::string& what) const;

  Link link_;
  Variables variables_;
  Grouper grouper_;
  std::optional<Draft> draft_;
  std::map<wire::Ticket, std::shared_ptr<Operation>> queue_;
  std::shared_ptr<CommitOperation> last_commit_;
  wire::Ticket tickets_ = 0;
};

}  // namespace shardwell::client
