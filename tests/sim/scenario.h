#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/spec.h"
#include "tests/sim/network.h"
#include "tests/support/plain_table.h"
#include "wire/roster.h"
#include "wire/settings.h"

namespace shardwell::test {

/// A job made up from a seed: its layout, its options, and what each worker does.
///
/// Beside the trained variables there is a ledger, to which each commit of worker w adds 16^w in
/// every element. So a pull of it shows whose commits it has, and how often.
struct Scenario {
  struct Commit {
    std::uint64_t samples = 0;
    std::vector<std::size_t> pushes;  ///< Variables, in the order of pushing.
    std::uint64_t gradient_seed = 0;
    bool poisoned = false;      ///< Carries a NaN.
    bool after_a_drop = false;  ///< An uncommitted step comes first.
    bool overlapped = false;    ///< Nothing is waited for until a pull after the commit.
    bool reads_means = false;   ///< Just before the commit.
  };

  struct Program {
    bool only_reads = false;
    /// The commits before each all-reduce. A worker with fewer phases than others leaves early.
    std::vector<std::vector<Commit>> phases;
  };

  static constexpr const char* kLedger = "ledger";

  explicit Scenario(std::uint64_t seed);

  [[nodiscard]] std::vector<float> gradient(const Commit& commit, std::size_t variable) const;
  /// The calls by which a commit pushes to the table: up to two.
  [[nodiscard]] std::vector<PlainTable::Push> rows(const Commit& commit) const;
  /// What a worker offers for a variable whose first values are supplied.
  [[nodiscard]] std::vector<float> supplied(std::size_t worker, std::size_t variable) const;

  std::vector<wire::Roster::RankInfo> members;
  Network::Topology topology;
  wire::JobSettings settings;
  std::vector<store::VariableSpec> variables;
  store::VariableSpec ledger;
  store::VariableSpec table;
  std::vector<std::uint64_t> ids;  ///< All that the table is ever asked for.
  std::vector<Program> programs;   ///< By worker.
};

}  // namespace shardwell::test
