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

/// Keeps one variable per name: creates it once, places it, and checks later declarations against
/// it. Lives on ps 0.
class Registry {
 public:
  explicit Registry(const wire::Context& context);

  void declare(wire::WorkerIndex worker, wire::Ticket ticket, wire::Declare declare);
  /// Before any declaration: creates a variable that the checkpoint `source` will fill.
  void restore(const checkpoint::StoredVariable& stored, const std::string& source);
  /// Without its progress, which the ps ranks know.
  [[nodiscard]] checkpoint::StoredVariable stored(wire::VariableId id) const;
  void receive(wire::PsIndex ps, const wire::Created& created);

  void forget(wire::WorkerIndex worker) { parked_.erase(worker); }

  /// A new variable is created as the lowest worker declares it, so a higher worker's declaration
  /// is parked while a lower one may yet come. This lets go of those for which none will.
  /// `is_running` tells whether a worker is in its own code and taking part in steps.
  void unpark(const std::function<bool(wire::WorkerIndex)>& is_running);

  /// The lowest parked declaration's name and the worker that it waits for, if there is one.
  [[nodiscard]] std::optional<std::pair<std::string, wire::WorkerIndex>> awaited() const;

  /// Whether the workers have declared variables, and none of those that were restored.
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
    wire::Ticket ticket = 0;
    store::VariableSpec spec;
    bool identifies_run = false;
    wire::WorkerIndex passed = 0;  // Workers below this have shown that they will not come first.
  };

  struct Entry {
    store::VariableSpec spec;
    wire::WorkerIndex creator = 0;
    wire::WorkerIndex tuner = 0;  // The lowest worker that has declared it.
    wire::Declared declared;
    std::size_t shards_missing = 0;
    std::vector<std::pair<wire::WorkerIndex, wire::Ticket>> waiting;
    bool is_created = false;
    std::string source{};  // The checkpoint that it came from, if any.
    std::optional<store::Tuning> first_tuning = spec.tuning;
  };

  Entry& create(const Declaration& declaration, const std::optional<wire::Progress>& restored = {});
  void attach(const Declaration& declaration, Entry& entry);

  wire::Context context_;
  std::deque<Entry> entries_;  // By id.
  std::unordered_map<std::string, wire::VariableId> ids_;
  std::map<wire::WorkerIndex, Declaration> parked_;
  std::size_t restored_ = 0;
  bool has_declared_restored_ = false;
  std::vector<std::uint64_t> load_;  // Floats held by each ps.
};

}  // namespace shardwell::server
