#include "client/client.h"

#include <fmt/format.h>

#include <utility>

#include "client/pull.h"
#include "store/optimizers.h"

namespace shardwell::client {

template <class T, class... Arguments>
std::shared_ptr<T> Client::submit(Arguments&&... arguments) {
  auto operation = std::make_shared<T>(std::forward<Arguments>(arguments)...);
  operation->ticket_ = ++tickets_;
  queue_.emplace_hint(queue_.end(), tickets_, operation);
  return operation;
}

std::shared_ptr<DeclareOperation> Client::declare(store::VariableSpec spec,
                                                  std::span<const float> values) {
  return submit<DeclareOperation>(variables_, std::move(spec), values);
}

std::shared_ptr<Operation> Client::pull(const Variable& variable, std::span<float> values) {
  check_size(variable, values.size());
  return submit<PullOperation>(variable, values);
}

std::optional<std::span<const float>> Client::values_in_place(const Variable& variable) {
  if (variable.shards.size() != 1 || !link_.holds_steps()) return std::nullopt;
  const auto& [ps, layout, address] = variable.shards.front();
  const std::byte* shard =
      link_.context.port.map(link_.context.roster.ps()[ps], address, layout.bytes());
  if (shard == nullptr) return std::nullopt;
  link_.bytes_read[ps] += variable.size * sizeof(float);
  return std::span(reinterpret_cast<const float*>(shard + layout.value_offset(0)), variable.size);
}

std::shared_ptr<Operation> Client::pull(const Variable& table, std::span<const std::uint64_t> ids,
                                        bool as_new, std::span<float> rows) {
  check_rows(table, ids.size(), rows.size());
  return submit<PullRowsOperation>(table, grouper_.group(ids), as_new, rows);
}

std::shared_ptr<ScanOperation> Client::scan(const Variable& table, ScanOperation::Cursor cursor) {
  return submit<ScanOperation>(table, cursor);
}

void Client::open_step(std::uint64_t samples) {
  constexpr std::uint64_t kMostSamples = std::uint64_t{1} << 40U;  // Catches a negative count.
  if (draft_) refuse("opened a step while another is open. Commit or destroy that one first");
  if (samples > kMostSamples) refuse(fmt::format("opened a step of {} samples", samples));
  draft_.emplace().samples = samples;
}

std::shared_ptr<Operation> Client::push(Variable& variable, wire::PushKind kind,
                                        std::span<const float> values) {
  check_size(variable, values.size());
  const bool adds = kind != wire::PushKind::assign && draft_->pushes.contains(variable.id);
  return submit<StageOperation>(stage(variable, kind), values, adds);
}

std::shared_ptr<Operation> Client::push(const Variable& table, wire::PushKind kind,
                                        std::span<const std::uint64_t> ids,
                                        std::span<const float> rows) {
  check_rows(table, ids.size(), rows.size());
  auto groups = grouper_.group(ids);
  auto staged = stage(draft_->row_pushes, table, kind,
                      [&] { return std::make_shared<StagedRows>(table, kind); });
  return submit<StageRowsOperation>(std::move(staged), std::move(groups), rows);
}

std::span<float> Client::lend_gradient(Variable& variable) {
  const auto earlier = draft_->pushes.find(variable.id);
  if (earlier != draft_->pushes.end() && !earlier->second->is_lent()) {
    refuse(fmt::format("asked for the gradient buffer of \"{}\" after a push to it in this step",
                       variable.name));
  }
  const auto staged = stage(variable, wire::PushKind::gradient);
  staged->lend();
  return staged->values();
}

std::shared_ptr<Staged> Client::stage(Variable& variable, wire::PushKind kind) {
  return stage(draft_->pushes, variable, kind,
               [&] { return std::make_shared<Staged>(link_.context.port, variable, kind); });
}

template <class T, class Make>
std::shared_ptr<T> Client::stage(std::map<wire::VariableId, std::shared_ptr<T>>& pushes,
                                 const Variable& variable, wire::PushKind kind, Make make) {
  if (kind == wire::PushKind::gradient && !variable.has_optimizer) {
    refuse(
        fmt::format("pushed a gradient to \"{}\", which has no optimizer. Declare it with one, "
                    "or use assign or add",
                    variable.name));
  }
  if (kind == wire::PushKind::add && variable.has_optimizer) {
    refuse(fmt::format("added to \"{}\", which has an optimizer. Push a gradient, or use assign",
                       variable.name));
  }
  auto staged = pushes.find(variable.id);
  if (staged == pushes.end()) staged = pushes.emplace(variable.id, make()).first;
  if (staged->second->kind() != kind) {
    refuse(fmt::format("both assigned and updated \"{}\" in one step", variable.name));
  }
  return staged->second;
}

void Client::set_learning_rate(const Variable* variable, double lr) {
  store::check_learning_rate(lr);
  if (variable == nullptr) {
    for (const auto& [id, each] : variables_) {
      if (each.has_optimizer) draft_->rates[id] = lr;
    }
  } else if (variable->has_optimizer) {
    draft_->rates[variable->id] = lr;
  } else {
    refuse(fmt::format("set the learning rate of \"{}\", which has no optimizer", variable->name));
  }
}

std::shared_ptr<CommitOperation> Client::commit() {
  last_commit_ = submit<CommitOperation>(std::move(*draft_));
  draft_.reset();
  return last_commit_;
}

std::shared_ptr<Operation> Client::collective(wire::Collective collective,
                                              std::span<std::byte> data) {
  if (const std::size_t workers = link_.context.roster.workers().size();
      collective.root >= workers) {
    refuse(fmt::format("asked for a broadcast from worker {}, but there are {} workers",
                       static_cast<int>(collective.root), workers));
  }
  collective.bytes = data.size();
  return submit<CollectiveOperation>(collective, data);
}

std::shared_ptr<CountOperation> Client::count(std::string name, std::int64_t amount) {
  return submit<CountOperation>(wire::Count{std::move(name), amount});
}

std::shared_ptr<ReportOperation> Client::report(std::optional<wire::VariableId> only) {
  return submit<ReportOperation>(only);
}

std::shared_ptr<Operation> Client::sit_out() { return submit<WithdrawOperation>(wire::SitOut{}); }

std::shared_ptr<Operation> Client::leave() { return submit<WithdrawOperation>(wire::Leave{}); }

bool Client::cancel(Operation& operation) {
  if (operation.started_ || operation.ordering_ != Ordering::shared) return false;
  operation.done_ = true;
  queue_.erase(operation.ticket_);
  return true;
}

bool Client::advance() {
  bool any_ahead = false;
  bool exclusive_ahead = false;
  for (auto entry = queue_.begin(); entry != queue_.end(); ++entry) {
    Operation& operation = *entry->second;
    const bool exclusive = operation.ordering_ == Ordering::exclusive;
    const bool held =
        exclusive ? any_ahead : operation.ordering_ == Ordering::shared && exclusive_ahead;
    any_ahead = true;
    exclusive_ahead = exclusive_ahead || exclusive;
    if (held) continue;

    bool progressed = !std::exchange(operation.started_, true);
    if (progressed) operation.start(link_);
    if (!operation.done()) progressed = operation.advance(link_) || progressed;
    if (operation.done()) {
      queue_.erase(entry);
      return true;
    }
    if (progressed) return true;
  }
  return false;
}

void Client::receive(wire::Rank from, const wire::Reply& reply) {
  const auto entry = queue_.find(reply.ticket);
  if (entry == queue_.end() || entry->second->done()) wire::malformed();
  entry->second->receive(link_, link_.context.roster.ps_at(from), reply.body);
}

void Client::check_rows(const Variable& table, std::size_t ids, std::size_t size) const {
  constexpr std::size_t kMostIds = std::size_t{1} << 30U;
  if (ids > kMostIds)
    refuse(fmt::format("passed {} ids for \"{}\", and one call takes 2^30", ids, table.name));
  if (size != ids * table.size) {
    refuse(fmt::format("passed a buffer of {} floats for {} ids of \"{}\", whose rows have {}",
                       size, ids, table.name, table.size));
  }
}

void Client::check_size(const Variable& variable, std::size_t size) const {
  if (size != variable.size) {
    refuse(fmt::format("passed a buffer of {} floats for \"{}\", whose shape {} has {}", size,
                       variable.name, store::describe(variable.shape.extents()), variable.size));
  }
}

void Client::refuse(const std::string& what) const {
  throw Error(ErrorCategory::usage, link_.describe() + " " + what);
}

}  // namespace shardwell::client
