#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "client/gpu/staged_gpu_tensor.h"
#include "client/staging/staged_tensor.h"

namespace shardwell::client {

/// Collects the finished gradients of one step into buckets, in the order in which they become
/// ready, and offers each bucket to the ps ranks while the backward pass goes on.
class OfferQueue {
 public:
  using Rates = std::map<wire::VariableId, double>;

  /// Once `all_bytes` have been added, the last bucket counts as full. 0 leaves it for the commit.
  OfferQueue(std::uint64_t samples, std::uint64_t bucket_bytes, std::uint64_t all_bytes)
      : samples_(samples), bucket_bytes_(bucket_bytes), all_bytes_(all_bytes) {}

  /// These do nothing unless the gradient looks final.
  void add(const std::shared_ptr<StagedTensor>& staged);
  void add(const std::shared_ptr<StagedGpuTensor>& staged);

  [[nodiscard]] bool has_full_bucket() const {
    return bytes_ >= bucket_bytes_ || (bytes_ > 0 && bytes_sent_ + bytes_ == all_bytes_);
  }
  /// Offers all that has been added. `rates` are those that the step has set so far.
  /// REQUIRES: the worker's earlier steps are applied or withdrawn.
  void send(ClientState& state, const Rates& rates);

  /// Notes that the ps ranks have been told of gradients in another way.
  void note_offered() { has_offered_ = true; }
  /// Whether the ps ranks may fetch from this step.
  [[nodiscard]] bool has_offered() const { return has_offered_; }

 private:
  std::uint64_t samples_;
  std::uint64_t bucket_bytes_;
  std::uint64_t all_bytes_;
  std::vector<std::weak_ptr<StagedTensor>> bucket_;
  std::vector<std::weak_ptr<StagedGpuTensor>> gpu_bucket_;
  std::uint64_t bytes_ = 0;  // In the bucket.
  std::uint64_t bytes_sent_ = 0;
  bool has_offered_ = false;
};

/// Takes back the offers of a dropped step, and waits until no ps reads them any more.
class WithdrawOffersOperation final : public Operation {
 public:
  WithdrawOffersOperation() : Operation(Ordering::exclusive) {}

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  wire::PsIndex answered_ = 0;
};

}  // namespace shardwell::client
