#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "device/launch.h"
#include "wire/nccl_participant.h"

namespace shardwell::transport {

/// Joins small transfers into flat buckets, so that NCCL's calls follow the bytes and not the
/// number of tensors. A kernel packs each bucket before it travels, and unpacks it afterwards.
///
/// A bucket has transfers of one kind with one peer. Both ends list the same sizes in the same
/// order, and so make the same buckets. Large transfers travel in place, in the first group.
class FlatBuckets {
 public:
  static constexpr std::uint64_t kStagingBytes = std::uint64_t{32} << 20U;

  /// All work is queued on `stream`.
  FlatBuckets(const device::Stream& stream, std::size_t ranks);

  /// Queues the copies within this rank, and cuts the other transfers into NCCL groups.
  void plan(const wire::NcclTransfers& transfers);
  [[nodiscard]] bool has_groups() const { return !groups_.empty(); }

  /// Packs the next group, and returns its transfers.
  [[nodiscard]] wire::NcclTransfers pack();
  /// REQUIRES: the transfers that `pack` has returned are queued on the stream.
  void unpack();

 private:
  struct Bucket {
    wire::NcclTransfers members;
    std::uint64_t bytes = 0;  // As in a transfer, and with each member padded.
  };
  using Group = std::vector<Bucket>;

  /// Rows of one size, whose starts are `pitch` bytes apart.
  template <class Byte>
  struct Rows {
    Byte* first = nullptr;
    std::uint64_t pitch = 0;
  };

  [[nodiscard]] bool is_small(const wire::NcclTransfer& transfer) const;
  [[nodiscard]] std::uint64_t rows_sent(wire::NcclTransfer::Kind kind) const;
  [[nodiscard]] std::uint64_t rows_received(wire::NcclTransfer::Kind kind) const;
  void copy(Rows<void> to, Rows<const void> from, std::uint64_t rows, std::uint64_t row_bytes);

  device::Stream stream_;
  std::uint64_t ranks_;
  std::uint64_t bucket_bytes_;
  device::Memory staging_;
  device::KernelBatcher<kernels::cuda::CopyRows> copies_;
  std::deque<Group> groups_;
  Group packed_;
  wire::NcclTransfers posted_;  // One for each bucket of `packed_`.
};

}  // namespace shardwell::transport
