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
#include "client/link.h"
#include "client/operation.h"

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
  std::shared_ptr<Operation> pull(const DenseVariable& variable, std::span<float> values);
  /// The shard's own memory, if it is the whole tensor and holds still until this worker's next
  /// commit. Its last commit must be done.
  std::optional<std::span<const float>> values_in_place(const DenseVariable& variable);

  // One step is open at a time, from `open_step` to `commit` or `drop_step`.
  void open_step(std::uint64_t samples);
  std::shared_ptr<Operation> push(DenseVariable& variable, wire::PushKind kind,
                                  std::span<const float> values);
  std::span<float> lend_gradient(DenseVariable& variable);
  /// For one variable or, given null, for all that have an optimizer.
  void set_learning_rate(const DenseVariable* variable, double lr);
  std::shared_ptr<CommitOperation> commit();
  void drop_step() { draft_.reset(); }

  std::shared_ptr<Operation> collective(wire::Collective collective, std::span<std::byte> data);
  std::shared_ptr<CountOperation> count(std::string name, std::int64_t amount);
  std::shared_ptr<ReportOperation> report();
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
  std::shared_ptr<Staged> stage(DenseVariable& variable, wire::PushKind kind);
  void check_size(const DenseVariable& variable, std::size_t size) const;
  [[noreturn]] void refuse(const std::string& what) const;

  Link link_;
  Variables variables_;
  std::optional<Draft> draft_;
  std::map<wire::Ticket, std::shared_ptr<Operation>> queue_;
  std::shared_ptr<CommitOperation> last_commit_;
  wire::Ticket tickets_ = 0;
};

}  // namespace shardwell::client
