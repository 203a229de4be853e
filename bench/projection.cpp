// Runs sync steps of the real protocol on a virtual clock, with each rank on a host of its own, and
// prints the seconds that a step would take. bench/scaling.py measures the costs and drives it.
//
// usage: projection WORKERS PS GBIT PARAMETERS COMPUTE MESSAGE BYTE UPDATE
// PS is 0 for colocated. The last four are seconds: of a worker's passes, of a CPU for a message
// and for a byte at either end, and of the optimizer for a parameter.

#include <fmt/format.h>
#include <sys/prctl.h>

#include <deque>
#include <map>

#include "protocol/rank_state_machine.h"
#include "wire/frame.h"

namespace shardwell::bench {
namespace {

// A larger tensor is stood in for by one of this size whose bytes count for more.
constexpr double kMostRealFloats = 1 << 18;
constexpr double kLatency = 5e-6;
constexpr double kPayloadShare = 1448.0 / 1514;  // Of an Ethernet frame under TCP.
constexpr int kSteps = 3;

struct Costs {
  double bytes_per_second, parameters, compute, message, byte, update;

  [[nodiscard]] double real_floats() const { return std::min(parameters, kMostRealFloats); }
};

class Host;

struct World {
  void at(double time, std::function<void()> event) { events.emplace(time, std::move(event)); }

  Costs costs;
  wire::Roster roster;
  wire::JobSettings settings{};
  store::TaskRunner threads{};
  std::vector<std::unique_ptr<Host>> hosts{};
  std::multimap<double, std::function<void()>> events{};
  double now = 0;
  std::array<double, kSteps + 1> ends{};  // When each step's last commit returned.
};

/// One core, and a network card that sends and receives one message at a time each way.
class Host final : public wire::Port {
 public:
  Host(World& world, wire::Rank rank)
      : world_(world),
        rank_(rank),
        member_({*this, world.roster, world.settings, rank, world.threads}, ~std::uint64_t{0},
                nullptr, [](const Error& error) { fmt::print(stderr, "{}\n", error.what()); }) {
    wake();
  }

  void send(wire::Rank to, const wire::Message& message) override {
    const auto frame = std::make_shared<wire::Bytes>();
    wire::encode(message, *frame);
    const auto* const request = std::get_if<wire::Request>(&message);
    const auto* const reply = std::get_if<wire::Reply>(&message);
    const bool is_bulk =
        (request != nullptr && std::holds_alternative<wire::PushChunk>(request->body)) ||
        (reply != nullptr && std::holds_alternative<wire::PullChunk>(reply->body));
    const Costs& costs = world_.costs;
    const double bytes =
        static_cast<double>(frame->size()) * (is_bulk ? costs.parameters / costs.real_floats() : 1);
    const double work = to == rank_ ? 0 : costs.message + bytes * costs.byte;
    const double flight = to == rank_ ? 0 : bytes / costs.bytes_per_second;

    // A large message leaves while its rest is still being copied, and is read while it arrives.
    const double start =
        to == rank_ ? world_.now : std::max({world_.now, core_free_, sending_until_});
    spend(work);
    if (to != rank_) sending_until_ = std::max(start + flight, core_free_);
    world_.at(start + (to == rank_ ? 0 : kLatency),
              [&peer = *world_.hosts[to], from = rank_, frame, flight, work,
               sent = to == rank_ ? start : sending_until_] {
                peer.receive(from, frame, flight, work, sent);
              });
  }

  [[nodiscard]] std::size_t backlog() const override { return 0; }
  [[nodiscard]] wire::Region allocate(std::size_t bytes) override {
    return {memory_.emplace_back(bytes).data(), std::nullopt};
  }
  [[nodiscard]] std::byte* map(wire::Rank /*owner*/, wire::Address /*address*/,
                               std::size_t /*bytes*/) const override {
    return nullptr;
  }
  [[nodiscard]] bool can_get(wire::Rank /*owner*/, wire::Address /*address*/) const override {
    return false;
  }
  void get(wire::Rank /*owner*/, wire::Address /*address*/, std::span<std::byte> /*into*/,
           std::function<void()> /*done*/) override {
    wire::malformed();
  }
  void notice(std::string_view /*text*/) override {}

 private:
  void spend(double seconds) { core_free_ = std::max(core_free_, world_.now) + seconds; }

  void receive(wire::Rank from, const std::shared_ptr<wire::Bytes>& frame, double flight,
               double work, double sent) {
    if (from != rank_)
      receiving_until_ = std::max(std::max(receiving_until_, world_.now) + flight, sent + kLatency);
    spend(work);
    world_.at(from == rank_ ? world_.now : receiving_until_, [this, from, frame] {
      wire::Message message = wire::decode(*frame);
      const auto* const control = std::get_if<wire::ControlMessage>(&message);
      if (control != nullptr && std::holds_alternative<wire::StepOrder>(*control)) {
        spend(world_.costs.update * world_.costs.parameters /
              static_cast<double>(world_.roster.ps().size()));
      }
      member_.receive(from, std::move(message));
      wake();
    });
  }

  void wake() {
    if (std::exchange(is_awake_, true)) return;
    world_.at(std::max(world_.now, core_free_), [this] {
      is_awake_ = false;
      if (core_free_ > world_.now || member_.advance() || work()) wake();
    });
  }

  /// The worker's next call: declare, and then pull, compute and commit in turns.
  bool work() {
    client::Client* const client = member_.client();
    if (client == nullptr || (awaited_ && !awaited_->done()) || turn_ > 3 * kSteps) return false;
    const auto floats = static_cast<std::size_t>(world_.costs.real_floats());
    if (!declaration_) {
      awaited_ = declaration_ =
          client->declare(store::tensor_spec("w", {floats}, {.optimizer = Sgd{}}), {});
      return true;
    }
    if (turn_ % 3 == 0) {
      world_.ends.at(static_cast<std::size_t>(turn_ / 3)) = world_.now;
      static std::vector<float> weights(floats);  // Nobody reads them.
      if (turn_ < 3 * kSteps) awaited_ = client->pull(declaration_->variable(), weights);
    } else if (turn_ % 3 == 1) {
      spend(world_.costs.compute);
    } else {
      client->open_step(1);
      client->lend_gradient(declaration_->variable(), std::nullopt);
      awaited_ = client->commit();
    }
    ++turn_;
    return true;
  }

  World& world_;
  wire::Rank rank_;
  std::deque<store::PageBuffer> memory_;
  protocol::RankStateMachine member_;
  double core_free_ = 0;
  double sending_until_ = 0;
  double receiving_until_ = 0;
  bool is_awake_ = false;
  std::shared_ptr<client::DeclareOperation> declaration_;
  std::shared_ptr<client::Operation> awaited_;
  int turn_ = 0;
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
  return (world.ends.back() - world.ends[1]) / (kSteps - 1);
}

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) try {
  namespace bench = shardwell::bench;
  // A ps touches little of each buffer, and huge pages would back all of it for a thousand of them.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // NOLINT(*-vararg)
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto number = [&](std::size_t place) { return std::stod(words.at(place)); };
  const bench::Costs costs{number(2) * 1e9 / 8 * bench::kPayloadShare,
                           number(3),
                           number(4),
                           number(5),
                           number(6),
                           number(7)};
  fmt::print("{}\n", bench::seconds_per_step(std::stoul(words[0]), std::stoul(words[1]), costs));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\nSee the top of bench/projection.cpp for the usage\n", error.what());
  return 2;
}
