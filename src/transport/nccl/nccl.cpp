#include "transport/nccl/nccl.h"

#include <fmt/format.h>
#include <nccl.h>

#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <thread>

#include "device/library.h"

namespace shardwell::transport {
namespace {

using namespace std::chrono_literals;
using Kind = wire::NcclTransfer::Kind;

// Earlier versions keep a non-blocking group's state with the thread that posted it. Ours take
// turns, and one of them is the program's, which may call NCCL itself.
constexpr int kOldestNccl = NCCL_VERSION(2, 27, 3);
// Earlier versions cut a long group into kernels in an order that differs between ranks.
constexpr int kOldestNcclForLongGroups = NCCL_VERSION(2, 29, 7);

struct NcclApi {
  device::SharedLibrary library{"NCCL", "libnccl.so.2", SHARDWELL_NCCL_FOLDER};
  SHARDWELL_IMPORT(ncclGetVersion);
  SHARDWELL_IMPORT(ncclGetUniqueId);
  SHARDWELL_IMPORT(ncclGetErrorString);
  SHARDWELL_IMPORT(ncclGetLastError);
  SHARDWELL_IMPORT(ncclCommInitRankConfig);
  SHARDWELL_IMPORT(ncclCommGetAsyncError);
  SHARDWELL_IMPORT(ncclCommAbort);
  SHARDWELL_IMPORT(ncclGroupStart);
  SHARDWELL_IMPORT(ncclGroupEnd);
  SHARDWELL_IMPORT(ncclSend);
  SHARDWELL_IMPORT(ncclRecv);
  SHARDWELL_IMPORT(ncclReduceScatter);
  SHARDWELL_IMPORT(ncclAllGather);

  [[nodiscard]] int version() const {
    int code = 0;
    check(ncclGetVersion(&code));
    return code;
  }

  void check(ncclResult_t result) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    const bool is_peers = result == ncclRemoteError || result == ncclSystemError;
    throw Error(
        is_peers ? ErrorCategory::peer_lost : ErrorCategory::device,
        fmt::format("NCCL failed: {}. {}", ncclGetErrorString(result), ncclGetLastError(nullptr)));
  }
};

const NcclApi& loaded_nccl() {
  static const NcclApi nccl;
  return nccl;
}

/// The collectives, and then a group for each k with the k-th send to each peer and the k-th
/// receive from each. Both ends of a transfer give it the same k.
std::deque<wire::NcclTransfers> in_short_groups(std::span<const wire::NcclTransfer> transfers) {
  std::deque<wire::NcclTransfers> groups(1);
  std::map<std::pair<Kind, wire::Rank>, std::size_t> counts;
  for (const wire::NcclTransfer& transfer : transfers) {
    const std::size_t k = transfer.is_collective() ? 0 : ++counts[{transfer.kind, transfer.peer}];
    if (k == groups.size()) groups.emplace_back();
    groups[k].push_back(transfer);
  }
  if (groups.front().empty()) groups.pop_front();
  return groups;
}

// NCCL takes its GPU from the calling thread, and on its way out would open GPU 0 for a thread that
// has none. So every call is made in our context.
class NcclCommunicator final : public Nccl {
 public:
  NcclCommunicator(const ncclUniqueId& id, int ranks, int rank, device::Gpu& gpu) : gpu_(gpu) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    gpu_.driver().with_context(
        [&] { nccl_.check(nccl_.ncclCommInitRankConfig(&comm_, ranks, id, rank, &config)); });
  }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  // A job that ends well has nothing under way, so an abort then only frees.
  ~NcclCommunicator() override {
    gpu_.driver().with_context([this] { nccl_.ncclCommAbort(comm_); });
  }

  [[nodiscard]] bool is_ready() override {
    ncclResult_t state = ncclSuccess;
    gpu_.driver().with_context([&] { nccl_.check(nccl_.ncclCommGetAsyncError(comm_, &state)); });
    nccl_.check(state);
    if (state != ncclSuccess) return false;
    if (unposted_.empty()) return true;
    post_group(unposted_.front());
    unposted_.pop_front();
    return false;
  }

  void post(std::span<const wire::NcclTransfer> transfers, const device::Stream& stream) override {
    stream_ = stream.get();
    if (takes_long_groups_) return post_group(transfers);
    unposted_ = in_short_groups(transfers);
  }

 private:
  void post_group(std::span<const wire::NcclTransfer> transfers) {
    gpu_.driver().with_context([&] {
      nccl_.check(nccl_.ncclGroupStart());
      // A call that fails spoils its group, whose end then returns the error.
      for (const wire::NcclTransfer& transfer : transfers) add(transfer, stream_);
      nccl_.check(nccl_.ncclGroupEnd());
    });
  }

  ncclResult_t add(const wire::NcclTransfer& transfer, CudaStream stream) const {
    const auto& [kind, from, to, bytes, rank] = transfer;
    const auto peer = static_cast<int>(rank);
    if (kind == Kind::send) return nccl_.ncclSend(from, bytes, ncclUint8, peer, comm_, stream);
    if (kind == Kind::receive) return nccl_.ncclRecv(to, bytes, ncclUint8, peer, comm_, stream);
    const std::size_t floats = bytes / sizeof(float);
    return kind == Kind::all_gather
               ? nccl_.ncclAllGather(from, to, floats, ncclFloat32, comm_, stream)
               : nccl_.ncclReduceScatter(from, to, floats, ncclFloat32, ncclSum, comm_, stream);
  }

  const NcclApi& nccl_ = loaded_nccl();
  device::Gpu& gpu_;
  ncclComm_t comm_ = nullptr;
  bool takes_long_groups_ = nccl_.version() >= kOldestNcclForLongGroups;
  CudaStream stream_ = nullptr;  // Of the last post.
  std::deque<wire::NcclTransfers> unposted_;
};

template <class Condition>
void await_start(Condition holds) {
  while (!holds()) std::this_thread::sleep_for(200us);
}

/// Returns warm-up transfers, which make NCCL connect: one float with each peer and in each
/// collective.
std::array<wire::NcclTransfers, 2> warm_up_transfers(const wire::Roster& roster, wire::Rank self,
                                                     float* room) {
  std::array<wire::NcclTransfers, 2> groups;
  for (wire::Rank peer = 0; peer < roster.size(); ++peer) {
    const bool both_serve = roster.role(self) == Role::ps && roster.role(peer) == Role::ps;
    if (peer == self || both_serve || !roster.talk(self, peer)) continue;
    groups[0].push_back({Kind::send, room + self, nullptr, sizeof(float), peer});
    groups[0].push_back({Kind::receive, nullptr, room + peer, sizeof(float), peer});
  }
  if (roster.is_all_colocated()) {
    groups[1] = {
        {Kind::reduce_scatter, room, room + self, sizeof(float)},
        {Kind::all_gather, room + roster.size() + self, room + roster.size(), sizeof(float)}};
  }
  return groups;
}

}  // namespace

void load_nccl() {
  const int version = loaded_nccl().version();
  if (version >= kOldestNccl) return;
  throw Error(ErrorCategory::device, fmt::format("its NCCL ({}) is older than 2.27.3", version));
}

std::unique_ptr<Nccl> open_nccl(ProcessGroup& world, const wire::Roster& roster, device::Gpu& gpu) {
  ncclUniqueId id{};
  wire::Bytes own;
  if (world.rank() == 0) {
    gpu.driver().with_context([&] { loaded_nccl().check(loaded_nccl().ncclGetUniqueId(&id)); });
    const auto bytes = std::as_bytes(std::span(id.internal));
    own.assign(bytes.begin(), bytes.end());
  }
  std::memcpy(&id, world.all_gather(own).front().data(), sizeof id);

  const device::Stream stream = gpu.make_stream();
  const device::Memory room = gpu.allocate(2 * roster.size() * sizeof(float));
  stream.fill(device::as<float>(room), 0, 2 * roster.size());
  auto nccl =
      std::make_unique<NcclCommunicator>(id, world.size(), static_cast<int>(world.rank()), gpu);
  await_start([&] { return nccl->is_ready(); });
  for (const wire::NcclTransfers& group :
       warm_up_transfers(roster, world.rank(), device::as<float>(room))) {
    if (!group.empty()) nccl->post(group, stream);
    await_start([&] { return nccl->is_ready(); });
  }
  device::Fence greeted = stream.fence();
  await_start([&] { return nccl->is_ready() && greeted.is_passed(); });
  return nccl;
}

}  // namespace shardwell::transport
