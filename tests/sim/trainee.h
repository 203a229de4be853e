#pragma once

#include <cstdint>
#include <vector>

#include "tests/sim/cluster.h"
#include "tests/sim/program.h"
#include "tests/support/sequential.h"

namespace shardwell::test {

/// A job that is run again and again until it has made its steps, whatever befalls it.
struct Course {
  /// An incremental one changes few rows of its table between saves, so chains grow and merge.
  enum class Kind : std::uint8_t { any, incremental };

  explicit Course(std::uint64_t seed, Kind kind = Kind::any);

  [[nodiscard]] Sequential::Share share(std::uint64_t step, std::size_t worker) const;

  wire::JobSettings settings;
  std::uint64_t workers = 0;
  std::uint64_t steps = 0;
  store::VariableSpec weights;
  /// Each commit adds 1 to all of it, so it shows a checkpoint whose parts are of different steps.
  store::VariableSpec ledger;
  std::optional<store::VariableSpec> table;
  std::vector<std::uint64_t> ids;
  std::vector<float> last_weights;  ///< These two are what sync mode must end with.
  std::vector<float> last_rows;
};

/// What the workers of one run have seen.
struct Record {
  std::optional<std::uint64_t> resumed;
  std::uint64_t last_step = 0;
  std::uint64_t stored_step = 0;  ///< By a call that waited for it.
  bool has_checked_result = false;
};

/// One worker's program for a course, as a user would write it.
class Trainee {
 public:
  Trainee(const Course& course, Record& record, Cluster& cluster, wire::Rank rank,
          std::uint64_t seed);

  /// Makes the program's next call. False while it waits, and at its end.
  bool advance();

 private:
  Program run();
  /// Now and then takes much longer than the timeout.
  [[nodiscard]] Awaited compute();
  void check_start(const Resumed& resumed);

  const Course& course_;
  Record& record_;
  Cluster& cluster_;
  wire::Rank rank_;
  client::Client& client_;
  Random random_;
  bool is_computing_ = false;
  Program program_ = run();
};

}  // namespace shardwell::test
