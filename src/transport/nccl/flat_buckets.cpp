#include "transport/nccl/flat_buckets.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <utility>

#include "store/tensor/blocks.h"

namespace shardwell::transport {
namespace {

using TransferKind = wire::NcclTransfer::Kind;
using kernels::cuda::kVectorBytes;

}  // namespace

// A group has at most a bucket to and from each peer, or else one of each collective.
FlatBuckets::FlatBuckets(const device::Stream& stream, std::size_t ranks)
    : stream_(stream),
      ranks_(ranks),
      bucket_bytes_(kStagingBytes / (2 * (ranks + 1)) / kVectorBytes * kVectorBytes),
      staging_(ranks > 1 ? stream.gpu().allocate(kStagingBytes) : nullptr),
      copies_(stream) {}

// An estimate of the size at which packing and unpacking cost as much as an NCCL call of its own.
bool FlatBuckets::is_small(const wire::NcclTransfer& transfer) const {
  return transfer.bytes <= bucket_bytes_ / 8;
}

void FlatBuckets::plan(const wire::NcclTransfers& transfers) {
  std::deque<Group> collectives;
  std::deque<Group> point_to_point;
  struct Lane {
    std::size_t buckets = 0;
    std::size_t place = 0;  // Of the last one, in its group.
  };
  std::map<std::pair<TransferKind, wire::Rank>, Lane> lanes;
  for (const wire::NcclTransfer& transfer : transfers) {
    if (transfer.kind == TransferKind::copy) {
      is_small(transfer) ? copy({transfer.to}, {transfer.from}, 1, transfer.bytes)
                         : stream_.copy(transfer.to, transfer.from, transfer.bytes);
      continue;
    }
    std::deque<Group>& groups = transfer.is_collective() ? collectives : point_to_point;
    if (groups.empty()) groups.emplace_back();
    if (!is_small(transfer)) {
      groups.front().push_back({{transfer}});
      continue;
    }
    const std::uint64_t bytes = store::round_up(transfer.bytes, kVectorBytes);
    Lane& lane = lanes[{transfer.kind, transfer.peer}];
    if (lane.buckets == 0 || groups[lane.buckets - 1][lane.place].bytes + bytes > bucket_bytes_) {
      if (++lane.buckets > groups.size()) groups.emplace_back();
      lane.place = groups[lane.buckets - 1].size();
      groups[lane.buckets - 1].emplace_back();
    }
    Bucket& bucket = groups[lane.buckets - 1][lane.place];
    bucket.members.push_back(transfer);
    bucket.bytes += bytes;
  }
  copies_.flush();
  groups_ = std::move(collectives);
  std::ranges::move(point_to_point, std::back_inserter(groups_));
}

std::uint64_t FlatBuckets::rows_sent(TransferKind kind) const {
  return kind == TransferKind::reduce_scatter ? ranks_ : kind == TransferKind::receive ? 0 : 1;
}

std::uint64_t FlatBuckets::rows_received(TransferKind kind) const {
  return kind == TransferKind::all_gather ? ranks_ : kind == TransferKind::send ? 0 : 1;
}

// A collective's bucket has a row for each rank, with that rank's share of every member.
wire::NcclTransfers FlatBuckets::pack() {
  packed_ = std::move(groups_.front());
  groups_.pop_front();
  posted_.clear();
  std::byte* room = staging_.get();
  for (const auto& [members, bytes] : packed_) {
    wire::NcclTransfer& flat = posted_.emplace_back(members.front());
    if (members.size() == 1) continue;
    std::byte* at = std::exchange(room, room + rows_sent(flat.kind) * bytes);
    flat.from = at;
    flat.to = std::exchange(room, room + rows_received(flat.kind) * bytes);
    flat.bytes = bytes;
    for (const wire::NcclTransfer& member : members) {
      copy({at, bytes}, {member.from, member.bytes}, rows_sent(flat.kind), member.bytes);
      at += store::round_up(member.bytes, kVectorBytes);
    }
  }
  copies_.flush();
  return posted_;
}

void FlatBuckets::unpack() {
  for (std::size_t i = 0; i < packed_.size(); ++i) {
    if (packed_[i].members.size() == 1) continue;
    const wire::NcclTransfer& flat = posted_[i];
    const auto* at = static_cast<const std::byte*>(flat.to);
    for (const wire::NcclTransfer& member : packed_[i].members) {
      copy({member.to, member.bytes}, {at, flat.bytes}, rows_received(flat.kind), member.bytes);
      at += store::round_up(member.bytes, kVectorBytes);
    }
  }
  packed_.clear();
  copies_.flush();
}

void FlatBuckets::copy(Rows<void> to, Rows<const void> from, std::uint64_t rows,
                       std::uint64_t row_bytes) {
  const auto narrow = [](std::uint64_t bytes) { return static_cast<std::uint32_t>(bytes); };
  copies_.add({to.first, narrow(row_bytes), narrow(from.pitch), narrow(to.pitch)},
              std::array{device::Source{from.first}}, rows * row_bytes,
              kernels::cuda::CopyRows::kTileBytes);
}

}  // namespace shardwell::transport
