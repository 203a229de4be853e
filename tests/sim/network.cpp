#include "tests/sim/network.h"

#include <algorithm>
#include <cstring>

#include "wire/frame.h"

namespace shardwell::test {

struct Gauge {
  std::size_t level = 0;
  std::size_t peak = 0;

  void raise(std::size_t by) { peak = std::max(peak, level += by); }
};

namespace {

constexpr unsigned kRegionShift = 40;  // An address is a region's number and an offset in it.

}  // namespace

class Network::RankPort final : public wire::Port {
 public:
  RankPort(Network& network, wire::Rank self)
      : pace(std::uint64_t{1} << network.random_.below(8)), network_(network), self_(self) {}

  void send(wire::Rank to, const wire::Message& message) override { lend(to, message, {}); }

  /// Lent bytes are read as late as a port may read them: when the message arrives.
  void lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) override {
    wire::Bytes frame;
    wire::encode_head(message, loan.bytes, frame);
    const std::size_t head = frame.size();
    frame.insert(frame.end(), loan.bytes.begin(), loan.bytes.end());
    frame.resize(store::round_up(frame.size(), wire::kFrameAlignment));
    outgoing.raise(frame.size());
    if (const auto* fetch = body_of<wire::Reply, wire::FetchChunk>(message)) {
      intake.raise(requested[fetch->buffer] = fetch->range.size() * sizeof(float));
    }
    Link& link =
        links_.try_emplace(to, Link{std::uint64_t{1} << network_.random_.below(10)}).first->second;
    link.free_at = std::max(link.free_at, network_.now_ + network_.delay(link.latency));
    network_.events_.emplace(
        link.free_at,
        Event{to, [this, to, head, loan = loan, frame = std::move(frame)]() mutable {
                read_late(std::exchange(loan, {}), frame.data() + head);
                outgoing.level -= frame.size();
                network_.trace_ = (network_.trace_ * 31 + network_.now_) * 31 + frame.size() + to;
                wire::Message arrived = wire::decode(frame);
                if (const auto* payload = body_of<wire::Request, wire::PushChunk>(arrived)) {
                  network_.ports_[to]->intake.level -=
                      network_.ports_[to]->requested.at(payload->buffer);
                }
                network_.deliver_(self_, to, std::move(arrived));
                network_.wake_(self_);
              }});
  }

  void read_late(const wire::Loan& loan, std::byte* copy) const {
    if (loan.bytes.empty() || is_dead) return;
    if (loan.owner && std::memcmp(copy, loan.bytes.data(), loan.bytes.size()) != 0)
      throw Violation("lent bytes have changed while the port had them");
    std::memcpy(copy, loan.bytes.data(), loan.bytes.size());
  }

  [[nodiscard]] std::size_t backlog() const override { return outgoing.level; }

  [[nodiscard]] wire::Region allocate(std::size_t bytes) override {
    const bool exposed = !network_.topology_.tight_windows || network_.random_.one_in(2);
    regions_.push_back({store::PageBuffer(bytes), exposed});
    return {regions_.back().memory.data(), (regions_.size() - 1) << kRegionShift};
  }

  [[nodiscard]] std::byte* map(wire::Rank owner, wire::Address address,
                               std::size_t bytes) const override {
    const auto& hosts = network_.topology_.hosts;
    const bool visible =
        owner == self_ || (hosts[owner] == hosts[self_] && is_exposed(owner, address));
    return address && visible ? resolve(owner, *address, bytes) : nullptr;
  }

  [[nodiscard]] bool is_mapped_by(wire::Rank peer, wire::Address own) const override {
    return network_.ports_[peer]->map(self_, own, 0) != nullptr;
  }

  [[nodiscard]] std::optional<wire::HostId> host_sharing(wire::Address own) const override {
    const auto& hosts = network_.topology_.hosts;
    if (!is_exposed(self_, own) || std::ranges::count(hosts, hosts[self_]) == 1)
      return std::nullopt;
    return hosts[self_];
  }

  [[nodiscard]] bool is_all_shared() const override {
    const auto& hosts = network_.topology_.hosts;
    return std::ranges::count(hosts, hosts.front()) == std::ssize(hosts);
  }

  [[nodiscard]] bool can_get(wire::Rank owner, wire::Address address,
                             std::size_t /*bytes*/) const override {
    return network_.topology_.gets && is_exposed(owner, address);
  }

  // The two halves are read at different times, so a write in between tears the copy.
  void get(wire::Rank owner, wire::Address address, std::span<std::byte> into,
           std::function<void()> done) override {
    const std::byte* from = resolve(owner, address.value(), into.size());
    const std::size_t half = into.size() / 8 * 4;
    const std::uint64_t first = network_.delay(100);
    intake.raise(into.size());
    network_.after(first, self_, [=] { std::memcpy(into.data(), from, half); });
    network_.after(first + network_.delay(100), self_, [=, this, done = std::move(done)] {
      std::memcpy(&into[half], from + half, into.size() - half);
      intake.level -= into.size();
      done();
      network_.wake_(self_);
    });
  }

  void notice(std::string_view text) override { network_.last_notice_ = text; }

  std::uint64_t pace;
  Gauge outgoing;
  Gauge intake;
  std::map<std::uint32_t, std::size_t> requested;  // Bytes, by the buffer that they are for.
  bool is_dead = false;
  int pauses = 0;
  std::deque<std::function<void()>> held;

 private:
  struct Link {
    std::uint64_t latency = 0;
    std::uint64_t free_at = 0;
  };

  struct Region {
    store::PageBuffer memory;
    bool exposed = false;
  };

  [[nodiscard]] bool is_exposed(wire::Rank owner, wire::Address address) const {
    return address && network_.ports_[owner]->regions_.at(*address >> kRegionShift).exposed;
  }

  [[nodiscard]] std::byte* resolve(wire::Rank owner, std::uint64_t address,
                                   std::size_t bytes) const {
    const store::PageBuffer& memory =
        network_.ports_[owner]->regions_.at(address >> kRegionShift).memory;
    const std::uint64_t offset = address % (std::uint64_t{1} << kRegionShift);
    if (offset + bytes > memory.size()) throw Violation("a read runs past the end of a region");
    return memory.data() + offset;
  }

  Network& network_;
  wire::Rank self_;
  std::map<wire::Rank, Link> links_;
  std::deque<Region> regions_;
};

Network::Topology Network::random_topology(std::size_t ranks, Random& random) {
  Topology topology{std::vector<std::uint32_t>(ranks), random.one_in(2), random.one_in(3)};
  const std::uint64_t hosts = random.between(1, 2 * ranks);
  const std::uint64_t block = random.one_in(2) ? random.between(2, 2 + ranks / 2) : 0;
  for (std::size_t rank = 0; rank < ranks; ++rank)
    topology.hosts[rank] =
        static_cast<std::uint32_t>(block > 0 ? rank / block : random.below(hosts));
  return topology;
}

Network::Network(Topology topology, std::uint64_t seed, Deliver deliver,
                 std::function<void(wire::Rank)> wake)
    : topology_(std::move(topology)),
      random_(seed),
      deliver_(std::move(deliver)),
      wake_(std::move(wake)) {
  for (wire::Rank rank = 0; rank < topology_.hosts.size(); ++rank) {
    ports_.push_back(std::make_unique<RankPort>(*this, rank));
  }
}

Network::~Network() = default;

wire::Port& Network::port(wire::Rank rank) { return *ports_[rank]; }

void Network::later(wire::Rank rank, std::function<void()> event) {
  after(delay(ports_[rank]->pace), rank, std::move(event));
}

void Network::after(std::uint64_t time, wire::Rank rank, std::function<void()> event) {
  events_.emplace(now_ + time, Event{rank, std::move(event)});
}

void Network::pause(wire::Rank rank, std::uint64_t time) {
  RankPort& port = *ports_[rank];
  ++port.pauses;
  events_.emplace(now_ + time, Event{{}, [&port] {
                                       for (--port.pauses;
                                            port.pauses == 0 && !port.is_dead && !port.held.empty();
                                            port.held.pop_front())
                                         port.held.front()();
                                     }});
}

void Network::kill(wire::Rank rank) { ports_[rank]->is_dead = true; }

bool Network::is_dead(wire::Rank rank) const { return ports_[rank]->is_dead; }

void Network::run() {
  constexpr std::uint64_t kMostEvents = 50'000'000;
  for (std::uint64_t count = 0; !events_.empty(); ++count) {
    if (count == kMostEvents) throw Violation("the job goes round in circles: " + last_notice_);
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    auto& [rank, action] = event.mapped();
    if (rank && is_dead(*rank)) continue;
    rank&& ports_[*rank]->pauses > 0 ? ports_[*rank]->held.push_back(std::move(action)) : action();
  }
}

std::size_t Network::peak_backlog(wire::Rank rank) const { return ports_[rank]->outgoing.peak; }

std::size_t Network::peak_intake(wire::Rank rank) const { return ports_[rank]->intake.peak; }

std::uint64_t Network::delay(std::uint64_t typical) {
  return 1 + random_.below(random_.one_in(30) ? 100 * typical : typical);
}

}  // namespace shardwell::test
