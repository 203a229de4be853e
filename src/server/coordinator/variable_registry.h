#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "checkpoint/format.h"
#include "wire/port.h"

namespace shardwell::server {

/// The job's variables by name. It creates each once, places its shards, and checks later
/// declarations against the first. It runs on ps 0.
class VariableRegistry {
 public:
  explicit VariableRegistry(const wire::JobContext& context);

  void declare(wire::WorkerIndex worker, wire::RequestId request_id, wire::DeclareVariable declare);
  /// Creates a variable that the checkpoint `source` will fill. Call it before any declaration.
  void restore(const checkpoint::StoredVariable& stored, const std::string& source);
  /// Returns the manifest's entry, without the progress, which the ps ranks report.
  [[nodiscard]] checkpoint::StoredVariable stored(wire::VariableId id) const;
  /// Changes nothing about the variable. One that is still being created is not found.
  [[nodiscard]] wire::VariableFound find(const std::string& name);
  void receive(wire::PsIndex ps, const wire::VariableCreated& created);

  void forget(wire::WorkerIndex worker) { parked_.erase(worker); }

  /// The lowest worker's declaration creates a variable, so those of higher workers are parked
  /// while a lower one may still come. This releases the ones that need not wait any longer.
  /// `is_running` tells whether a worker is running its own code and takes part in steps.
  void unpark(const std::function<bool(wire::WorkerIndex)>& is_running);

  /// The lowest parked declaration's name and the worker that it waits for, if there is one.
  [[nodiscard]] std::optional<std::pair<std::string, wire::WorkerIndex>> awaited() const;

  /// Whether the workers have declared variables, but none of those in the checkpoint.
  [[nodiscard]] bool disowns_restored() const {
    return restored_ > 0 && entries_.size() > restored_ && !has_declared_restored_;
  }

  /// The variables that have their first values on every ps.
  [[nodiscard]] std::vector<wire::VariableId> created() const;

  [[nodiscard]] const store::VariableSpec& spec(wire::VariableId id) const {
    return entries_.at(id).spec;
  }

 private:
  struct Declaration {
    wire::WorkerIndex worker = 0;
    wire::RequestId request_id = 0;
    store::VariableSpec spec;
    bool identifies_run = false;
    std::uint64_t initial_rows = 0;
    wire::WorkerIndex passed = 0;  // Workers below this index are known not to declare it first.
  };

  struct Entry {
    store::VariableSpec spec;
    wire::WorkerIndex creator = 0;
    wire::WorkerIndex configurer = 0;  // The lowest worker that has declared it.
    wire::VariableDeclared declared;
    std::size_t shards_missing = 0;
    std::vector<std::pair<wire::WorkerIndex, wire::RequestId>> waiting;
    bool is_created = false;
    std::string source{};  // The checkpoint that it came from, if any.
    std::optional<store::OptimizerConfig> first_config = spec.config;
  };

  Entry& create(const Declaration& declaration,
                const std::optional<wire::VariableProgress>& restored = {});
  void attach(const Declaration& declaration, Entry& entry);

  wire::JobContext context_;
  std::deque<Entry> entries_;  // By id.
  std::unordered_map<std::string, wire::VariableId> ids_;
  std::map<wire::WorkerIndex, Declaration> parked_;
  std::size_t restored_ = 0;
  bool has_declared_restored_ = false;
  std::vector<std::uint64_t> load_;  // Floats held by each ps.
};

}  // namespace shardwell::server
