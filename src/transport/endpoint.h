#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transport/channel.h"
#include "transport/rma_reader.h"
#include "transport/shared_memory/doorbell.h"
#include "transport/window_allocator.h"
#include "wire/port.h"

// One rank's end of all its channels.

namespace shardwell::transport {

/// Writes "shardwell: <text>" to standard error, as one line in one write.
void print_line(std::string_view text);

/// The channels and windows through which one rank reaches the others. The memory that it points to
/// outlives the endpoint.
struct Routes {
  struct Peer {
    Channel* channel = nullptr;
    std::span<std::byte> window;  ///< Empty unless it is mapped here.
  };

  std::string_view name;
  wire::Rank self = 0;
  std::vector<Peer> peers{};  ///< By rank.
  std::vector<std::unique_ptr<Channel>> channels{};
  std::span<std::byte> window{};
  Doorbell* doorbell = nullptr;  ///< Null if no other process can ring.
  RmaReader* rma = nullptr;
  std::size_t rma_bytes = 0;  ///< So much of the start of each window can be read from other hosts.
  bool calls_mpi = false;     ///< MPI rings no doorbell, so the rank must then poll.
  bool crowded = false;       ///< Whether the ranks of this host outnumber their cores.
  std::vector<int> cores{};   ///< For a dedicated ps's thread pool.
  Channel* others = nullptr;  ///< Reaches the ranks that `peers` has no channel for.
  std::string label{};        ///< Goes before each notice.
};

/// The real `Port`: routes each message to the channel that reaches its rank.
///
/// One thread at a time uses it, except that the heartbeat thread may call `send` and `flush`.
class Endpoint final : public wire::Port {
 public:
  explicit Endpoint(Routes routes);

  void send(wire::Rank to, const wire::Message& message) override { lend(to, message, {}); }
  void lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) override;
  [[nodiscard]] std::size_t backlog() const override;
  [[nodiscard]] wire::Region allocate(std::size_t bytes) override { return arena_.allocate(bytes); }
  void discard(const wire::Region& region, std::size_t bytes) override {
    discard_pages({region.data, bytes});
  }
  [[nodiscard]] bool reclaim(const wire::Region& region, std::size_t bytes) override {
    return region.address >= WindowAllocator::kPrivate || reserve_pages({region.data, bytes});
  }
  [[nodiscard]] std::byte* map(wire::Rank owner, wire::Address address,
                               std::size_t bytes) const override;
  [[nodiscard]] bool alias(wire::Rank owner, wire::Address address,
                           std::span<std::byte> pages) override;
  [[nodiscard]] std::optional<wire::HostId> host_sharing(wire::Address own) const override;
  [[nodiscard]] bool is_mapped_by(wire::Rank peer, wire::Address own) const override;
  [[nodiscard]] bool is_all_shared() const override {
    return !routes_.calls_mpi && routes_.others == nullptr;
  }
  [[nodiscard]] bool can_get(wire::Rank owner, wire::Address address,
                             std::size_t bytes) const override;
  void get(wire::Rank owner, wire::Address address, std::span<std::byte> into,
           std::function<void()> done) override;
  void notice(std::string_view text) override { print_line(routes_.label + std::string(text)); }

  /// Delivers messages and completes gets. Returns false if there were none.
  bool receive(const MessageHandler& deliver);
  /// Sends queued messages. Returns false if none could be sent.
  bool flush();

  [[nodiscard]] wire::Rank rank() const { return routes_.self; }
  [[nodiscard]] std::string_view name() const { return routes_.name; }
  [[nodiscard]] bool calls_mpi() const { return routes_.calls_mpi; }
  [[nodiscard]] bool uses_sockets() const { return routes_.others != nullptr; }
  [[nodiscard]] bool is_crowded() const { return routes_.crowded; }
  [[nodiscard]] std::span<const int> cores() const { return routes_.cores; }
  [[nodiscard]] Doorbell& doorbell() const { return *routes_.doorbell; }

 private:
  Doorbell private_doorbell_;
  Routes routes_;
  WindowAllocator arena_;
  std::optional<wire::HostId> shared_host_;
  std::size_t aliases_ = 0;
  mutable std::mutex mutex_;  // Guards the channels and RMA. Released during callbacks.
  bool has_sent_stop_ = false;
};

}  // namespace shardwell::transport
