#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "store/spec.h"

namespace shardwell::test {

/// What a table must do, bit for bit, with ordered maps and no care for speed.
class PlainTable {
 public:
  struct Push {
    std::vector<std::uint64_t> ids;
    std::vector<float> gradients;
  };

  PlainTable(store::VariableSpec spec, std::uint64_t seed) : spec_(std::move(spec)), seed_(seed) {}

  /// Adds one worker's calls to the open step.
  void add(const std::vector<Push>& pushes, float weight);
  /// What the open step adds to the gradient's squared norm.
  [[nodiscard]] std::vector<double> squares() const;
  void end_step(std::uint64_t step, float scale);

  [[nodiscard]] std::vector<float> pull(const std::vector<std::uint64_t>& ids) const;
  [[nodiscard]] std::size_t size() const { return rows_.size(); }

 private:
  struct Entry {
    std::vector<float> values;
    std::uint64_t occurrences = 0;
    std::uint64_t step = 0;

    void add(const float* row, std::size_t width, float weight, std::uint64_t count);
  };
  using Entries = std::map<std::uint64_t, Entry>;

  [[nodiscard]] std::vector<float> first_values(std::uint64_t id) const;

  store::VariableSpec spec_;
  std::uint64_t seed_;
  Entries rows_;  // With their state.
  Entries candidates_;
  Entries pushed_;
  bool is_pushed_ = false;
  std::uint64_t updates_ = 0;
};

}  // namespace shardwell::test
