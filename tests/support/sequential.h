#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "store/spec.h"
#include "tests/support/plain_table.h"

namespace shardwell::test {

/// What sync training must give, bit for bit: whole tensors in one process, with no protocol.
class Sequential {
 public:
  /// One worker's part in a step.
  struct Share {
    std::uint64_t samples = 0;
    std::map<std::string, std::vector<float>> gradients;
    std::map<std::string, std::vector<PlainTable::Push>> rows{};
  };

  Sequential(std::uint64_t seed, double clip_norm) : seed_(seed), clip_norm_(clip_norm) {}

  /// `values` are used if the spec says that they are supplied.
  void declare(const store::VariableSpec& spec, const std::vector<float>& values = {});

  /// `shares` is in worker order.
  void step(const std::vector<Share>& shares);
  void reject_step();

  [[nodiscard]] const std::vector<float>& values(const std::string& name) const {
    return variables_.at(name).values;
  }

  [[nodiscard]] const PlainTable& table(const std::string& name) const { return tables_.at(name); }

 private:
  struct Variable {
    store::OptimizerConfig config;
    std::vector<float> values;
    std::vector<std::vector<float>> slots;
    std::uint64_t updates = 0;
  };

  std::uint64_t seed_;
  double clip_norm_;
  std::uint64_t steps_ = 0;
  std::map<std::string, Variable> variables_;
  std::map<std::string, PlainTable> tables_;
};

}  // namespace shardwell::test
