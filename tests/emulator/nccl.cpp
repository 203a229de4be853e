// The calls of libnccl.so.2 that shardwell makes.
//
// A non-blocking communicator's group reaches its stream only at the next poll. A send ends only
// when its receive has run, and one that does not match is an error. A reduction adds in a ring's
// order. SHARDWELL_EMULATOR_PATIENCE is the seconds after which a group counts as never matched,
// and SHARDWELL_EMULATOR_NCCL the version. After SHARDWELL_EMULATOR_LIFE groups the process is
// killed, and after SHARDWELL_EMULATOR_JAM its groups never end. With SHARDWELL_EMULATOR_STUBBORN,
// nor does an abort.

#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "tests/emulator/driver.h"
#include "tests/emulator/hooks.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/mesh.h"

namespace shardwell::emulator {
namespace {

using Clock = std::chrono::steady_clock;
using MessageKind = Mesh::Kind;

std::string variable(const char* name, const char* otherwise) {
  const char* const text = std::getenv(name);  // NOLINT(*-mt-unsafe)
  return text != nullptr ? text : otherwise;
}

int version() { return std::stoi(variable("SHARDWELL_EMULATOR_NCCL", "22907")); }

std::string last_error;

struct Communicator {
  void fail(ncclResult_t result, const std::string& why) {
    if (error != ncclSuccess) return;
    error = result;
    last_error = why;
  }

  int rank;
  int ranks;
  std::optional<Mesh> mesh{};  // Unset once aborted.
  bool is_connected = false;
  bool blocks = false;
  ncclResult_t error = ncclSuccess;
  std::vector<std::uint64_t> sent = std::vector<std::uint64_t>(static_cast<std::size_t>(ranks));
  std::function<void()> unqueued{};
};

/// One message of a group.
struct Leg {
  MessageKind kind;
  int peer;
  const std::byte* from;
  std::byte* to;
  std::size_t bytes;
  std::optional<std::vector<std::byte>> arrived{};
};

/// Transfers that make progress together.
struct Group {
  bool operator()() {
    if (!comm->mesh) return true;
    static long until_jam = std::stol(variable("SHARDWELL_EMULATOR_JAM", "-1"));
    if (!deadline) {
      if (until_jam == 0) return false;
      --until_jam;
      send_all();
    }
    comm->mesh->session();
    const std::optional<int> awaited = receive_some();
    const bool has_left = comm->mesh->session();
    if (awaited && comm->mesh->peer(*awaited).is_gone && receive_some() == awaited) {
      comm->fail(ncclRemoteError, "rank " + std::to_string(*awaited) + " closed its connection");
    } else if (awaited && Clock::now() > *deadline) {
      comm->fail(ncclInvalidUsage,
                 "a transfer with rank " + std::to_string(*awaited) + " was never matched");
    }
    if (awaited || !has_left || comm->error != ncclSuccess) return false;
    on_device([this] { store_all(); });
    return true;
  }

  void send_all() {
    static long life = std::stol(variable("SHARDWELL_EMULATOR_LIFE", "-1"));
    if (life-- == 0) static_cast<void>(raise(SIGKILL));
    const std::chrono::duration<double> patience(
        std::stod(variable("SHARDWELL_EMULATOR_PATIENCE", "60")));
    deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(patience);
    on_device([this] {
      for (const Leg& leg : sends) comm->mesh->send(leg.peer, leg.kind, {leg.from, leg.bytes});
    });
    for (const Leg& leg : sends) ++comm->sent[static_cast<std::size_t>(leg.peer)];
  }

  /// Returns a rank that is still waited for, if there is one.
  std::optional<int> receive_some() {
    std::optional<int> awaited;
    for (Leg& leg : receives) {
      auto& inbox = comm->mesh->peer(leg.peer).inbox;
      if (!leg.arrived && inbox.empty()) awaited = leg.peer;
      if (leg.arrived || inbox.empty()) continue;
      if (inbox.front().kind != leg.kind || inbox.front().bytes.size() != leg.bytes) {
        comm->fail(ncclInvalidUsage, "a mismatched transfer: rank " + std::to_string(leg.peer) +
                                         " sent " + std::to_string(inbox.front().bytes.size()) +
                                         " bytes where " + std::to_string(leg.bytes) +
                                         " were expected");
      }
      leg.arrived = std::move(inbox.front().bytes);
      inbox.pop_front();
      if (comm->error == ncclSuccess) comm->mesh->send(leg.peer, MessageKind::receipt, {});
    }
    for (const Leg& leg : sends) {
      if (comm->mesh->peer(leg.peer).receipts < comm->sent[static_cast<std::size_t>(leg.peer)])
        awaited = leg.peer;
    }
    return awaited;
  }

  void store_all() const {
    for (const Leg& leg : receives) {
      if (leg.kind != MessageKind::reduce_scatter || leg.peer == (comm->rank + 1) % comm->ranks) {
        std::ranges::copy(*leg.arrived, leg.to);
        continue;
      }
      auto* const sums = reinterpret_cast<float*>(leg.to);
      const auto* const terms = reinterpret_cast<const float*>(leg.arrived->data());
      std::transform(sums, sums + leg.bytes / sizeof(float), terms, sums, std::plus());
    }
  }

  std::shared_ptr<Communicator> comm;
  cudaStream_t stream = nullptr;
  std::vector<Leg> sends;
  std::vector<Leg> receives;
  std::optional<Clock::time_point> deadline;
};

thread_local std::optional<Group> open_group;

}  // namespace
}  // namespace shardwell::emulator

using namespace shardwell::emulator;

struct ncclComm {
  std::shared_ptr<Communicator> state;
};

namespace {

/// Adds a message to the open group; one of `from` and `to` is null.
void add_leg(ncclComm_t comm, cudaStream_t stream, MessageKind kind, int peer, const void* from,
             void* to, std::size_t bytes) {
  const auto lock = enter();
  const void* const buffer = from != nullptr ? from : to;
  if (current_gpu() < 0) die("NCCL was called without a context");
  if (!comm->state->is_connected || comm->state->unqueued) die("NCCL was called while in progress");
  if (!open_group || (open_group->comm && open_group->stream != stream))
    die("a transfer needs a group on one stream");
  if (space_of(buffer) != Space::device || !is_whole(buffer, bytes))
    die("NCCL was given a buffer that is out of range");
  open_group->comm = comm->state;
  open_group->stream = stream;
  std::vector<Leg>& legs = from != nullptr ? open_group->sends : open_group->receives;
  if (kind == MessageKind::send && version() < NCCL_VERSION(2, 29, 7) &&
      std::ranges::count(legs, peer, &Leg::peer) > 0)
    die("this version of NCCL may hang on a group that has a peer twice");
  legs.push_back(
      {kind, peer, static_cast<const std::byte*>(from), static_cast<std::byte*>(to), bytes});
}

std::size_t bytes_of(std::size_t count, ncclDataType_t type) {
  if (type != ncclUint8 && type != ncclFloat32) die("this type is not emulated");
  return type == ncclUint8 ? count : count * sizeof(float);
}

void check_greetings(Communicator& comm) {
  std::set<std::string> gpus;
  for (int rank = 0; rank < comm.ranks; ++rank) gpus.insert(comm.mesh->peer(rank).hello);
  if (gpus.contains("")) return;
  comm.is_connected = true;
  if (std::ssize(gpus) < comm.ranks) comm.fail(ncclInvalidUsage, "Duplicate GPU detected");
}

}  // namespace

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name)
ncclResult_t ncclGetVersion(int* code) {
  *code = version();
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  ("shardwell-emulator-" + std::to_string(getpid()) + "-" +
   std::to_string(Clock::now().time_since_epoch().count()))
      .copy(id->internal, sizeof id->internal - 1);
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "a remote process exited" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error.c_str(); }

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const auto lock = enter();
  if (current_gpu() < 0 || config->blocking != 0) return ncclInvalidUsage;
  *comm = new ncclComm{
      std::shared_ptr<Communicator>(new Communicator{rank, ranks})};  // NOLINT(*-make-shared)
  const int gpu = visible_gpus().at(static_cast<std::size_t>(current_gpu()));
  (*comm)->state->mesh.emplace(id.internal, rank, ranks,
                               std::to_string(gpu) + " of " + variable("NCCL_HOSTID", ""));
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const auto lock = enter();
  Communicator& comm = *handle->state;
  const bool was_in_progress = !comm.is_connected || comm.unqueued;
  if (!comm.is_connected && comm.mesh->session()) check_greetings(comm);
  if (comm.unqueued) std::exchange(comm.unqueued, {})();
  *state = comm.error == ncclSuccess && was_in_progress ? ncclInProgress : comm.error;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  ncclConfig_t config{};
  ncclResult_t state = ncclCommInitRankConfig(comm, ranks, id, rank, &config);
  if (state == ncclInProgress) (*comm)->state->blocks = true;
  while (state == ncclInProgress) ncclCommGetAsyncError(*comm, &state);
  return state;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  while (!variable("SHARDWELL_EMULATOR_STUBBORN", "").empty()) pause();
  const auto lock = enter();
  comm->state->mesh.reset();
  comm->state->unqueued = {};
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  open_group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const auto lock = enter();
  const Group group = std::exchange(open_group, std::nullopt).value();
  if (!group.comm) return ncclSuccess;
  ++shardwell_emulator_counts()->nccl_groups;
  group.comm->unqueued = [group] { Stream::of(group.stream)->queue(group); };
  if (!group.comm->blocks) return ncclInProgress;
  std::exchange(group.comm->unqueued, {})();
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  ++shardwell_emulator_counts()->nccl_calls;
  add_leg(comm, stream, MessageKind::send, peer, from, nullptr, bytes_of(count, type));
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* to, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  ++shardwell_emulator_counts()->nccl_calls;
  add_leg(comm, stream, MessageKind::send, peer, nullptr, to, bytes_of(count, type));
  return ncclSuccess;
}

ncclResult_t ncclReduceScatter(const void* from, void* to, std::size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  if (type != ncclFloat32 || reduction != ncclSum) die("this reduction is not emulated");
  ++shardwell_emulator_counts()->nccl_calls;
  for (int turn = 1; turn <= comm->state->ranks; ++turn) {
    const int peer = (comm->state->rank + turn) % comm->state->ranks;
    const float* const share =
        static_cast<const float*>(from) + static_cast<std::size_t>(peer) * count;
    add_leg(comm, stream, MessageKind::reduce_scatter, peer, share, nullptr, bytes_of(count, type));
    add_leg(comm, stream, MessageKind::reduce_scatter, peer, nullptr, to, bytes_of(count, type));
  }
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  ++shardwell_emulator_counts()->nccl_calls;
  const std::size_t bytes = bytes_of(count, type);
  for (int peer = 0; peer < comm->state->ranks; ++peer) {
    std::byte* const share = static_cast<std::byte*>(to) + static_cast<std::size_t>(peer) * bytes;
    add_leg(comm, stream, MessageKind::all_gather, peer, from, nullptr, bytes);
    add_leg(comm, stream, MessageKind::all_gather, peer, nullptr, share, bytes);
  }
  return ncclSuccess;
}
// NOLINTEND(*-inconsistent-declaration-parameter-name)
