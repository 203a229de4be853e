#include "server/coordinator/variable_registry.h"

#include <fmt/format.h>

#include <limits>

#include "store/optimizers.h"

namespace shardwell::server {
namespace {

bool is_supplied(const store::VariableSpec& spec) {
  return std::holds_alternative<store::SuppliedValues>(spec.init);
}

}  // namespace

VariableRegistry::VariableRegistry(const wire::JobContext& context)
    : context_(context), load_(context.roster.ps().size()) {}

void VariableRegistry::declare(wire::WorkerIndex worker, wire::RequestId request_id,
                               wire::DeclareVariable declare) {
  Declaration declaration{worker, request_id, std::move(declare.spec), declare.identifies_run,
                          declare.initial_rows};
  // In async mode a worker need not wait for worker 0, unless worker 0 may supply the values.
  if (context_.settings.mode == Mode::async && !is_supplied(declaration.spec)) {
    declaration.passed = worker;
  }
  parked_.emplace(worker, std::move(declaration));
}

void VariableRegistry::unpark(const std::function<bool(wire::WorkerIndex)>& is_running) {
  for (auto parked = parked_.begin(); parked != parked_.end();) {
    Declaration& declaration = parked->second;
    if (const auto known = ids_.find(declaration.spec.name); known != ids_.end()) {
      attach(declaration, entries_[known->second]);
      parked = parked_.erase(parked);
      continue;
    }
    wire::WorkerIndex& passed = declaration.passed;
    while (passed < declaration.worker && (!is_running(passed) || parked_.contains(passed))) {
      ++passed;
    }
    if (passed < declaration.worker) {
      ++parked;
      continue;
    }
    create(declaration);
    parked_.erase(parked);
    parked = parked_.begin();  // A lower worker may be parked on the same name.
  }
}

std::optional<std::pair<std::string, wire::WorkerIndex>> VariableRegistry::awaited() const {
  if (parked_.empty()) return std::nullopt;
  const Declaration& lowest = parked_.begin()->second;
  return std::pair(lowest.spec.name, lowest.passed);
}

void VariableRegistry::restore(const checkpoint::StoredVariable& stored,
                               const std::string& source) {
  const auto& [spec, progress, first_config] = stored;
  if (ids_.contains(spec.name))
    throw Error(ErrorCategory::input, fmt::format("{} has \"{}\" twice", source, spec.name));
  const auto nobody = std::numeric_limits<wire::WorkerIndex>::max();
  Entry& entry = create({nobody, 0, spec}, progress);
  entry.waiting.clear();
  entry.source = source;
  entry.first_config = first_config.empty() ? std::nullopt : std::optional(first_config.front());
  ++restored_;
}

checkpoint::StoredVariable VariableRegistry::stored(wire::VariableId id) const {
  const Entry& entry = entries_.at(id);
  checkpoint::StoredVariable stored{entry.spec, {}};
  if (entry.first_config) stored.first_config = {*entry.first_config};
  return stored;
}

std::vector<wire::VariableId> VariableRegistry::created() const {
  std::vector<wire::VariableId> ids;
  for (const Entry& entry : entries_) {
    if (entry.is_created) ids.push_back(entry.declared.variable);
  }
  return ids;
}

VariableRegistry::Entry& VariableRegistry::create(
    const Declaration& declaration, const std::optional<wire::VariableProgress>& restored) {
  const auto& [worker, request_id, spec, identifies_run, initial_rows, passed] = declaration;
  const auto id = static_cast<wire::VariableId>(entries_.size());
  const auto floats_per_element = 1 + static_cast<std::uint64_t>(store::slot_count(spec.config));
  store::Placement placement;
  if (!spec.is_table) {
    placement = context_.has_collectives() ? store::place_in_equal_runs(spec.size(), load_.size())
                                           : store::place(spec.size(), floats_per_element, load_);
  }

  ids_.emplace(spec.name, id);
  entries_.push_back({.spec = spec,
                      .creator = worker,
                      .configurer = worker,
                      .declared = {id, placement, std::vector<wire::Address>(load_.size())},
                      .shards_missing = load_.size(),
                      .waiting = {{worker, request_id}}});
  context_.tell_every_ps(
      wire::CreateVariable{id, spec, placement, worker, request_id, restored, initial_rows});
  return entries_.back();
}

void VariableRegistry::attach(const Declaration& declaration, Entry& entry) {
  const auto& [worker, request_id, spec, identifies_run, initial_rows, passed] = declaration;
  if (const auto conflict = store::conflict(spec, entry.spec)) {
    const std::string who = context_.roster.describe_worker(worker);
    return context_.reply(
        worker, request_id,
        wire::Refused{fmt::format("{} declared \"{}\" {}{}", who, spec.name, *conflict,
                                  entry.source.empty() ? "" : " in " + entry.source)});
  }
  if (identifies_run && entry.first_config && spec.config != *entry.first_config) {
    return context_.reply(
        worker, request_id,
        wire::Refused{fmt::format(
            "the servers have a job without a name that began with another learning rate or other "
            "options for \"{}\". Give each run a name in the option job, or go on with that one by "
            "the name \"default\"",
            spec.name)});
  }
  has_declared_restored_ |= !entry.source.empty();
  if (entry.source.empty() && worker < entry.configurer && is_supplied(spec) &&
      !is_supplied(entry.spec)) {
    context_.port.notice(fmt::format(
        "worker {}'s values for \"{}\" came after worker {} had created it from a rule, and were "
        "not used. Give every worker Values, or declare it before a barrier",
        worker, spec.name, entry.creator));
  }
  if (context_.settings.is_elastic ? context_.roster.place(worker).has_value()
                                   : worker <= entry.configurer) {
    entry.configurer = worker;
    if (spec.config != entry.spec.config) {
      entry.spec.config = spec.config;
      entry.shards_missing += load_.size();  // Wait, so that no pull overtakes the change.
      context_.tell_every_ps(wire::ReconfigureVariable{entry.declared.variable, spec.config});
    }
  }
  if (entry.shards_missing > 0) {
    entry.waiting.emplace_back(worker, request_id);
  } else {
    context_.reply(worker, request_id, entry.declared);
  }
}

wire::VariableFound VariableRegistry::find(const std::string& name) {
  const auto known = ids_.find(name);
  if (known == ids_.end() || !entries_[known->second].is_created) return {};
  const Entry& entry = entries_[known->second];
  has_declared_restored_ |= !entry.source.empty();
  return {entry.spec, entry.declared};
}

void VariableRegistry::receive(wire::PsIndex ps, const wire::VariableCreated& created) {
  Entry& entry = entries_.at(created.variable);
  entry.declared.addresses.at(ps) = created.address;
  if (--entry.shards_missing > 0) return;
  entry.is_created = true;
  for (const auto& [worker, request_id] : std::exchange(entry.waiting, {})) {
    context_.reply(worker, request_id, entry.declared);
  }
}

}  // namespace shardwell::server
