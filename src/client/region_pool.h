#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "wire/port.h"

namespace shardwell::client {

/// Lends memory that the ps ranks can reach, for transfers whose size changes from step to step.
/// A port never takes memory back, so sizes are rounded to powers of two and used again.
class RegionPool {
 public:
  struct GiveBack {
    std::vector<std::unique_ptr<wire::Region>>* spare;
    void operator()(wire::Region* region) const { spare->emplace_back(region); }
  };
  /// Must not outlive the pool.
  using Loan = std::unique_ptr<wire::Region, GiveBack>;

  explicit RegionPool(wire::Port& port) : port_(port) {}

  /// The content is left over from before.
  [[nodiscard]] Loan borrow(std::size_t bytes) {
    bytes = std::bit_ceil(std::max<std::size_t>(bytes, 4096));
    auto& spare = spare_[bytes];
    if (spare.empty()) spare.push_back(std::make_unique<wire::Region>(port_.allocate(bytes)));
    Loan loan(spare.back().release(), {&spare});
    spare.pop_back();
    return loan;
  }

 private:
  wire::Port& port_;
  std::map<std::size_t, std::vector<std::unique_ptr<wire::Region>>> spare_;  // By size.
};

}  // namespace shardwell::client
