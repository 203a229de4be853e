#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "client/operations/operation.h"
#include "client/staging/id_bags.h"
#include "client/variable.h"

namespace shardwell::client {

/// Has each ps pool its own rows of the bags, and adds up their sums. A large call goes in several
/// runs of bags.
class PullBagsOperation final : public Operation {
 public:
  /// Whether that moves fewer bytes than pooling on the worker, and gives the same bits.
  [[nodiscard]] static bool should_pool_on_ps(ClientState& state, const DeclaredVariable& table,
                                              const IdBags& bags);

  /// REQUIRES: `should_pool_on_ps`.
  PullBagsOperation(const DeclaredVariable& table, IdBags bags, std::span<float> sums)
      : Operation(Ordering::shared), table_(table), bags_(std::move(bags)), sums_(sums) {}

 private:
  struct Run {
    std::size_t bags = 0;
    std::vector<std::uint64_t> costs{};  // By ps, in keys. 0 once it has answered.
    std::vector<float> sums{};           // Each ps's, one after the other.
  };

  bool advance(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  [[nodiscard]] IdBags take_run(std::size_t most);

  const DeclaredVariable& table_;
  IdBags bags_;
  std::span<float> sums_;
  std::size_t next_bag_ = 0;
  std::map<std::uint64_t, Run> awaited_;  // By the first bag.
};

}  // namespace shardwell::client
