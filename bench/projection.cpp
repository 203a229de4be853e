// Runs sync steps of the real protocol on a virtual clock, with each rank on a host of its own, and
// prints the seconds that a step would take. bench/scaling.py measures the costs and drives it.
//
// usage: projection WORKERS PS GBIT PARAMETERS LAYERS CORES COMPUTE MESSAGE BYTE COPY UPDATE
// PS is 0 for colocated. With 1 core, communication takes its time from the computation, and with 2
// it has a core of its own. The last five are seconds: of a worker's passes, of a CPU for a message
// and for a byte at either end, for a byte copied in memory, and of the optimizer for a parameter.

#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <map>

#include "protocol/rank_state_machine.h"
#include "wire/frame.h"

namespace shardwell::bench {
namespace {

constexpr double kLatency = 5e-6;
constexpr double kPayloadShare = 1448.0 / 1514;  // Of an Ethernet frame under TCP.
constexpr double kForwardShare = 1.0 / 3;        // Of the computation.
constexpr double kChunkBytes = store::kChunkElements * sizeof(float);
constexpr std::size_t kSteps = 3;

struct Costs {
  double bytes_per_second = 0;
  double parameters = 0;
  std::size_t layers = 1;
  bool has_one_core = true;
  double compute = 0;
  double message = 0;
  double byte = 0;
  double copy = 0;
  double update = 0;
};

class Host;

struct World {
  void at(double time, std::function<void()> event) { events.emplace(time, std::move(event)); }

  /// A large layer is stood in for by a smaller tensor, whose bytes count for `scale()` times more.
  [[nodiscard]] std::size_t real_floats() const {
    return std::min(static_cast<std::size_t>(costs.parameters) / costs.layers,
                    std::max<std::size_t>(settings.bucket_bytes() / sizeof(float),
                                          (std::size_t{1} << 22U) / roster.size()));
  }
  [[nodiscard]] double scale() const {
    return costs.parameters / static_cast<double>(costs.layers * real_floats());
  }

  Costs costs;
  wire::Roster roster;
  wire::JobSettings settings{};
  store::TaskRunner threads{};
  /// By size. It is all zeros, so hosts share it.
  std::map<std::size_t, store::PageBuffer> memory{};
  std::vector<std::unique_ptr<Host>> hosts{};
  std::multimap<double, std::function<void()>> events{};
  double now = 0;
  std::array<double, kSteps + 1> ends{};  // When each step's last commit returned.
};

template <class Envelope, class Body>
bool carries(const wire::Message& message) {
  const auto* const envelope = std::get_if<Envelope>(&message);
  return envelope != nullptr && std::holds_alternative<Body>(envelope->body);
}

/// A core that communicates, and a network card that sends and receives one message at a time each
/// way. The worker computes on the same core, or on another.
class Host final : public wire::Port {
 public:
  Host(World& world, wire::Rank rank)
      : world_(world),
        costs_(world.costs),
        rank_(rank),
        member_({*this, world.roster, world.settings, rank, world.threads}, ~std::uint64_t{0},
                nullptr, [](const Error& error) { fmt::print(stderr, "{}\n", error.what()); }) {
    wake();
  }

  void send(wire::Rank to, const wire::Message& message) override {
    const auto frame = std::make_shared<wire::Bytes>();
    wire::encode(message, *frame);
    Host& peer = *world_.hosts[to];
    if (to == rank_) return world_.at(world_.now, [this, frame] { deliver(rank_, *frame); });

    const bool is_return = carries<wire::Reply, wire::PullChunk>(message);
    const bool is_bulk = is_return || carries<wire::Request, wire::PushChunk>(message);
    const double bytes = static_cast<double>(frame->size()) * (is_bulk ? world_.scale() : 1);
    const double work = costs_.message * std::max(1.0, bytes / kChunkBytes) + bytes * costs_.byte;
    const double flight = bytes / costs_.bytes_per_second;
    if (is_return) spend(update_seconds(bytes) / remote_workers());  // Its share of the preview.

    // A large message leaves while its rest is still being copied, and is read while it arrives.
    const double start = std::max({world_.now, core_free_, sending_until_});
    spend(work);
    sending_until_ = std::max(start + flight, core_free_);
    world_.at(start + kLatency, [&peer, from = rank_, frame, flight, work, sent = sending_until_] {
      peer.receive(from, frame, flight, work, sent);
    });
  }

  [[nodiscard]] std::size_t backlog() const override { return 0; }
  [[nodiscard]] wire::Region allocate(std::size_t bytes) override {
    return {world_.memory.try_emplace(bytes, bytes).first->second.data(), bytes << kOffsetBits};
  }
  [[nodiscard]] std::byte* map(wire::Rank owner, wire::Address address,
                               std::size_t /*bytes*/) const override {
    if (owner != rank_ || !address) return nullptr;
    return world_.memory.at(*address >> kOffsetBits).data() + *address % (1UL << kOffsetBits);
  }
  [[nodiscard]] bool can_get(wire::Rank /*owner*/, wire::Address /*address*/,
                             std::size_t /*bytes*/) const override {
    return false;
  }
  void get(wire::Rank /*owner*/, wire::Address /*address*/, std::span<std::byte> /*into*/,
           std::function<void()> /*done*/) override {
    wire::malformed();
  }
  void notice(std::string_view /*text*/) override {}

 private:
  static constexpr unsigned kOffsetBits = 32;

  [[nodiscard]] double update_seconds(double bytes) const {
    return costs_.update * bytes / sizeof(float);
  }
  [[nodiscard]] double remote_workers() const {
    return static_cast<double>(world_.roster.workers().size()) -
           (world_.roster.is_all_colocated() ? 1 : 0);
  }

  void spend(double seconds) {
    core_free_ = std::max(core_free_, world_.now) + seconds;
    if (costs_.has_one_core && computing_until_ > world_.now) computing_until_ += seconds;
  }

  void compute(double seconds) {
    computing_until_ = std::max(world_.now, costs_.has_one_core ? core_free_ : 0) + seconds;
    wake_when_computed();
  }

  void wake_when_computed() {
    if (computing_until_ <= world_.now) return wake();
    world_.at(computing_until_, [this] { wake_when_computed(); });
  }

  void receive(wire::Rank from, const std::shared_ptr<wire::Bytes>& frame, double flight,
               double work, double sent) {
    receiving_until_ = std::max(std::max(receiving_until_, world_.now) + flight, sent + kLatency);
    spend(work);
    world_.at(receiving_until_, [this, from, frame] { deliver(from, *frame); });
  }

  void deliver(wire::Rank from, const wire::Bytes& frame) {
    wire::Message message = wire::decode(frame);
    const auto* const control = std::get_if<wire::ControlMessage>(&message);
    if (control != nullptr && std::holds_alternative<wire::StepOrder>(*control))
      spend(costs_.update * costs_.parameters / static_cast<double>(world_.roster.ps().size()));
    member_.receive(from, std::move(message));
    wake();
  }

  void wake() {
    if (std::exchange(is_awake_, true)) return;
    world_.at(std::max(world_.now, core_free_), [this] {
      is_awake_ = false;
      if (core_free_ > world_.now) return wake();
      const bool has_called = call();
      if (member_.advance() || has_called) wake();
    });
  }

  /// Makes the worker's next call. Returns false while it waits or computes, and at its end.
  bool call() {
    client::Client* const client = member_.client();
    if (client == nullptr || !client->is_idle() || computing_until_ > world_.now || step_ > kSteps)
      return false;
    if (layers_.size() < costs_.layers) {
      layers_.push_back(
          client->declare(store::tensor_spec(fmt::to_string(layers_.size()), {world_.real_floats()},
                                             {.optimizer = Sgd{}}),
                          {}));
    } else {
      take_turn(*client);
    }
    return true;
  }

  /// A step's turns: the pulls, the forward pass, each layer's backward pass, and the commit.
  void take_turn(client::Client& client) {
    const std::size_t turn = turn_++;
    if (turn == 0) {
      world_.ends.at(step_) = world_.now;
      if (step_++ == kSteps) return;
      static std::vector<float> weights(world_.real_floats());  // Nobody reads them.
      for (const auto& layer : layers_) client.pull(layer->variable(), weights);
      return;
    }
    if (turn == 1) {
      client.open_step(1);
      return compute(costs_.copy * costs_.parameters * sizeof(float) +
                     kForwardShare * costs_.compute);
    }
    if (turn > 2) {
      client::DeclaredVariable& variable = layers_[turn - 3]->variable();
      client.lend_gradient(variable, std::nullopt);
      client.mark_ready(variable);
    }
    if (turn - 2 < costs_.layers)
      return compute((1 - kForwardShare) * costs_.compute / static_cast<double>(costs_.layers));
    client.commit();
    turn_ = 0;
  }

  World& world_;
  const Costs& costs_;
  wire::Rank rank_;
  protocol::RankStateMachine member_;
  double core_free_ = 0;
  double computing_until_ = 0;
  double sending_until_ = 0;
  double receiving_until_ = 0;
  bool is_awake_ = false;
  std::vector<std::shared_ptr<client::DeclareOperation>> layers_;
  std::size_t step_ = 0;
  std::size_t turn_ = 0;
};

double seconds_per_step(std::size_t workers, std::size_t ps, const Costs& costs) {
  std::vector<wire::Roster::RankInfo> members(ps, {Role::ps, ""});
  members.resize(ps + workers, {ps == 0 ? Role::colocated : Role::worker, ""});
  World world{costs, wire::Roster(members)};
  for (wire::Rank rank = 0; rank < members.size(); ++rank)
    world.hosts.push_back(std::make_unique<Host>(world, rank));
  while (!world.events.empty()) {
    const auto event = world.events.extract(world.events.begin());
    world.now = event.key();
    event.mapped()();
  }
  if (world.ends.back() == 0)
    throw Error(ErrorCategory::internal, "the simulated job has not finished");
  // The first step sends no previews, so the second still pulls its weights over the network.
  return world.ends[kSteps] - world.ends[kSteps - 1];
}

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) try {
  namespace bench = shardwell::bench;
  // A ps touches little of each buffer, and huge pages would back all of it for hundreds of them.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // NOLINT(*-vararg)
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto whole = [&](std::size_t place) { return std::stoul(words.at(place)); };
  const auto number = [&](std::size_t place) { return std::stod(words.at(place)); };
  const bench::Costs costs{.bytes_per_second = number(2) * 1e9 / 8 * bench::kPayloadShare,
                           .parameters = number(3),
                           .layers = whole(4),
                           .has_one_core = whole(5) == 1,
                           .compute = number(6),
                           .message = number(7),
                           .byte = number(8),
                           .copy = number(9),
                           .update = number(10)};
  fmt::print("{}\n", bench::seconds_per_step(whole(0), whole(1), costs));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\nSee the top of bench/projection.cpp for the usage\n", error.what());
  return 2;
}
