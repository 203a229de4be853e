#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "server/update/chunk_fetcher.h"

// Sums the pushes that a ps cannot read in place into a pending gradient, which changes no weight.
// As each chunk's sum becomes whole, the workers can be sent a preview: the weights that it will
// give. So the return travels while later gradients still arrive, and while the backward pass goes
// on.

namespace shardwell::server {

/// All that an update's result depends on beside the gradient. A preview was right if the update is
/// made on the basis that it assumed, and the gradient is not scaled.
struct UpdateBasis {
  store::OptimizerConfig config;
  std::uint64_t step = 0;
  std::uint64_t revision = 0;

  friend bool operator==(const UpdateBasis&, const UpdateBasis&) = default;
};

/// Writes the squared norm of each block of a chunk to its place among those of the shard.
void measure_blocks(const store::ShardLayout& layout, std::uint64_t chunk,
                    std::span<const kernels::Source> sources, std::span<double> squares);

/// The weighted sum of one input's pushes.
class PendingSum {
 public:
  /// Without a `basis`, no previews are sent. `self` is the rank of this ps.
  PendingSum(ServedVariable& variable, DenseInput input, std::optional<UpdateBasis> basis,
             wire::Rank self);
  PendingSum(const PendingSum&) = delete;
  PendingSum& operator=(const PendingSum&) = delete;
  /// Abandons what is left of its fetch.
  ~PendingSum();

  /// Whether it is, or will be, the sum of just these pushes.
  [[nodiscard]] bool is_of(const DenseInput& input) const;
  /// Whether the sum is whole, and all previews have been sent.
  [[nodiscard]] bool is_complete() const {
    return fetch_->state == ShardFetch::State::complete && previews_waiting_ == 0;
  }
  [[nodiscard]] kernels::Source chunk(std::uint64_t index) const {
    return {values_of(index).data()};
  }
  /// The squared norm of each block. Empty unless the reducer has measured them.
  [[nodiscard]] const std::vector<double>& squares() const { return squares_; }

  /// A worker that wants the new weights, and the worker of its host that they are sent to.
  struct Reader {
    wire::WorkerIndex worker = 0;
    const DensePush* holder = nullptr;
  };

  /// In worker order.
  [[nodiscard]] std::span<const Reader> readers() const { return readers_; }
  /// Whether the previews are the weights that an update on this basis gives.
  [[nodiscard]] bool has_previewed(const UpdateBasis& basis) const { return basis_ == basis; }

 private:
  friend class DenseReducer;
  void choose_recipients(wire::Rank self);
  [[nodiscard]] std::span<float> values_of(std::uint64_t chunk) const;

  ServedVariable& variable_;
  std::shared_ptr<ShardFetch> fetch_;
  store::PageBuffer values_;
  std::vector<double> squares_;
  std::optional<UpdateBasis> basis_;
  std::vector<Reader> readers_;
  std::vector<wire::WorkerIndex> recipients_;
  std::uint64_t previews_waiting_ = 0;
};

/// Fills pending sums, and sends their previews.
class DenseReducer {
 public:
  DenseReducer(const wire::JobContext& context, ServedVariables& variables, ChunkFetcher& fetcher)
      : context_(context), variables_(variables), fetcher_(fetcher) {}

  /// The work goes on for as long as the caller keeps the result.
  [[nodiscard]] std::shared_ptr<PendingSum> start(DenseInput input,
                                                  std::optional<UpdateBasis> basis);

  /// Has later sums of gradients measured while they are in the cache.
  void measure_from_now_on() { measures_ = true; }

  /// Sends one chunk's preview, unless too much is waiting to leave. Returns false if it did not.
  /// REQUIRES: no update is under way.
  bool send_preview();

  [[nodiscard]] std::uint64_t bytes_out() const { return bytes_out_; }

 private:
  struct WaitingPreview {
    std::weak_ptr<PendingSum> sum;
    std::uint64_t chunk = 0;
    std::size_t recipients_served = 0;
  };

  /// The loan is empty if the weights are compressed.
  [[nodiscard]] std::pair<wire::PullChunk, wire::Loan> compute_preview(const PendingSum& sum,
                                                                       std::uint64_t chunk);

  wire::JobContext context_;
  ServedVariables& variables_;
  ChunkFetcher& fetcher_;
  std::deque<WaitingPreview> previews_;
  wire::ChunkCompressor compressor_;
  bool measures_ = false;
  std::uint64_t bytes_out_ = 0;
};

}  // namespace shardwell::server
