// The ranks of a launcher that is not MPI's, joined by a TLS connection for each pair that talks.
// Those of one host share memory, and their connection only tells when the other has died.

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>

#include "transport/cores.h"
#include "transport/process_group.h"
#include "transport/shared_memory/memory_files.h"
#include "transport/socket/event_loop.h"
#include "transport/socket/socket_channel.h"

namespace shardwell::transport {
namespace {

// The ranks' own heartbeats notice silence, with the job's timeout.
constexpr wire::Duration kNoTimeout = std::chrono::hours(24 * 365);

wire::Bytes random_secret() {
  wire::Bytes secret(32);
  if (getentropy(secret.data(), secret.size()) != 0)
    throw Error(ErrorCategory::internal, "the system has no random bytes for a secret");
  return secret;
}

class SocketProcessGroup final : public ProcessGroup {
 public:
  explicit SocketProcessGroup(Launcher launcher) : launcher_(std::move(launcher)) {
    const std::vector<std::string> names =
        transport::all_gather(*this, single_process_group()->host_name());
    for (wire::Rank other = 0; other < names.size(); ++other) {
      if (names[other] == names.at(static_cast<std::size_t>(launcher_.rank)))
        neighbours_.push_back(other);
    }
    host_count_ = std::set(names.begin(), names.end()).size();
  }

  [[nodiscard]] wire::Rank rank() const override { return static_cast<wire::Rank>(launcher_.rank); }
  [[nodiscard]] int size() const override { return launcher_.size; }
  [[nodiscard]] std::uint32_t host() const override { return neighbours_.front(); }
  [[nodiscard]] std::string host_name() const override {
    return single_process_group()->host_name();
  }
  [[nodiscard]] bool allows_background_calls() const override { return true; }

  [[nodiscard]] std::vector<wire::Bytes> all_gather(const wire::Bytes& own) override {
    wire::Bytes framed;
    wire::BinaryWriter(framed).write(std::span(own));
    const wire::Bytes joined = launcher_.concatenate(framed);
    wire::BinaryReader reader(joined);
    std::vector<wire::Bytes> parts;
    while (std::ssize(parts) < launcher_.size) {
      const auto part = reader.next<std::span<const std::byte>>();
      parts.emplace_back(part.begin(), part.end());
    }
    return parts;
  }

  void set_aside(bool /*is_evaluator*/) override {
    throw Error(ErrorCategory::usage, "evaluators need mpirun, srun or standing servers");
  }

  [[nodiscard]] Routes connect(const wire::Roster& roster, Transport transport,
                               std::optional<std::size_t> window_bytes) override {
    if (transport == Transport::one_sided || transport == Transport::two_sided)
      throw Error(ErrorCategory::usage, "the transports of MPI need mpirun or srun");
    const wire::Bytes secret = all_gather(rank() == 0 ? random_secret() : wire::Bytes()).front();
    loop_.emplace(std::string_view(reinterpret_cast<const char*>(secret.data()), secret.size()));
    const bool is_loopback = launcher_.address.starts_with("127.");
    const std::uint16_t port = loop_->listen(is_loopback ? launcher_.address : "0.0.0.0", 0,
                                             std::bind_front(&SocketProcessGroup::accept, this));
    const std::vector<wire::Bytes> addresses = gather(launcher_.address, port);

    // Each rank calls those below it, and then answers those above.
    auto channel = std::make_unique<SocketChannel>();
    for (wire::Rank other = 0; other < roster.size(); ++other) {
      if (other == rank() || !roster.talk(rank(), other)) continue;
      auto [peer, connection] =
          other < rank() ? std::pair(other, call(addresses[other])) : answer();
      connection.set_timeout(kNoTimeout);
      channel->add(peer, std::move(connection), roster.describe(peer) + " is lost: ");
    }
    Routes routes{.name = "socket", .self = rank(), .others = channel.get()};
    share_cores(*this, roster, neighbours_, routes);
    if (host_count_ < static_cast<std::size_t>(size())) share_memory(roster, window_bytes, routes);
    routes.channels.push_back(std::move(channel));
    return routes;
  }

  // A rank that is still running would take a closed connection for a lost peer.
  void close() override { static_cast<void>(all_gather({})); }

 private:
  void share_memory(const wire::Roster& roster, std::optional<std::size_t> window_bytes,
                    Routes& routes) {
    shared_ = MemoryFiles::create(*this, neighbours_, window_bytes);
    if (!shared_) {
      if (rank() == 0) print_line("the ranks of a host cannot share memory; using sockets there");
      return;
    }
    shared_->segments().connect(roster, neighbours_, routes);
    routes.name = host_count_ == 1 ? "one-sided" : "mixed";
    if (host_count_ == 1) routes.others = nullptr;
  }

  template <class... Fields>
  [[nodiscard]] std::vector<wire::Bytes> gather(const Fields&... fields) {
    wire::Bytes own;
    wire::BinaryWriter writer(own);
    (writer.write(fields), ...);
    return SocketProcessGroup::all_gather(own);
  }

  [[nodiscard]] Connection call(const wire::Bytes& address) {
    wire::BinaryReader reader(address);
    const auto host = reader.next<std::string>();
    Connection connection = loop_.value().dial(host, reader.next<std::uint16_t>());
    connection.send_call(wire::ServerHello{rank(), {}});
    return connection;
  }

  void accept(Connection connection) {
    const std::scoped_lock lock(mutex_);
    accepted_.push_back(std::move(connection));
    has_accepted_.notify_one();
  }

  [[nodiscard]] std::pair<wire::Rank, Connection> answer() {
    std::unique_lock lock(mutex_);
    has_accepted_.wait(lock, [this] { return !accepted_.empty(); });
    Connection connection = std::move(accepted_.front());
    accepted_.pop_front();
    lock.unlock();
    const wire::Rank peer = connection.await<wire::ServerHello>().index;
    return {peer, std::move(connection)};
  }

  Launcher launcher_;
  std::vector<wire::Rank> neighbours_;  // The ranks of this host.
  std::size_t host_count_ = 0;
  std::unique_ptr<MemoryFiles> shared_;
  std::mutex mutex_;
  std::condition_variable has_accepted_;
  std::deque<Connection> accepted_;
  std::optional<EventLoop> loop_;
};

}  // namespace

std::unique_ptr<ProcessGroup> socket_process_group(Launcher launcher) {
  return std::make_unique<SocketProcessGroup>(std::move(launcher));
}

}  // namespace shardwell::transport
