// A worker that has the secret and breaks the protocol, beside `saver` on one standing ps. It fails
// unless the server drops it each time.

#include <cmath>
#include <functional>
#include <iostream>
#include <map>
#include <thread>

#include "cluster/secret.h"
#include "runtime/standing/control_connection.h"

namespace {

using namespace shardwell;  // NOLINT(*-using-namespace)

constexpr wire::VariableId kTensor = 0;
constexpr wire::VariableId kTable = 1;
constexpr wire::Push kPush{.variable = kTensor, .address = {}, .id = 1};
constexpr wire::Push kPushToTable{.variable = kTable, .address = {}, .id = 1};

class Rogue {
 public:
  Rogue(transport::EventLoop& event_loop, const cluster::HostPort& address)
      : connection_(join(event_loop, address)) {}

  void send(const wire::Message& message) {
    connection_.queue(message);
    connection_.flush();
  }
  void ask(wire::Request::Body body) { send(wire::Request{1, std::move(body)}); }

  /// The first `T` to come, as a message or in a reply. Throws if the connection breaks first.
  template <class T>
  T await() {
    std::optional<T> found;
    for (; !found; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      wire::decode_all(connection_.take_frames(), [&](const wire::Message& message) {
        if constexpr (std::is_same_v<T, wire::Abort>) {
          if (const auto* abort = std::get_if<T>(&message)) found = *abort;
        } else if (const auto* reply = std::get_if<wire::Reply>(&message);
                   reply != nullptr && std::holds_alternative<T>(reply->body)) {
          found = std::get<T>(reply->body);
        }
      });
    }
    return *found;
  }

  /// Takes part in a step with as many samples as `saver`.
  void commit() {
    ask(wire::Commit{.samples = 1, .pushes = {kPush}, .row_pushes = {{kTable, {}, {}, 1, 1, {}}}});
  }

 private:
  static transport::Connection join(transport::EventLoop& event_loop,
                                    const cluster::HostPort& address) {
    runtime::ControlConnection line(event_loop, address, wire::JobSettings{}.timeout());
    line.ask<wire::JoinToken>(wire::JoinRequest{"default", {}, "rogue\x1b[2J", false, {}, {}});
    return std::move(line).release();
  }

  transport::Connection connection_;
};

std::map<std::string, std::function<void(Rogue&)>> offences() {
  const auto asks = [](const wire::Request::Body& body) {
    return [body](Rogue& rogue) { rogue.ask(body); };
  };
  const auto sends = [](const wire::Message& message) {
    return [message](Rogue& rogue) { rogue.send(message); };
  };
  const auto answers_fetch = [](std::size_t extra, float value) {
    return [=](Rogue& rogue) {
      rogue.commit();
      const auto fetch = rogue.await<wire::FetchChunk>();
      const std::vector values(fetch.range.size() + extra, value);
      rogue.ask(wire::PushChunk{fetch.buffer, values});
    };
  };
  return {
      {"an order", sends(wire::ControlMessage(wire::StepOrder{}))},
      {"a stop", sends(wire::Stop{})},
      {"an interrupt", sends(wire::Interrupt{})},
      {"an unknown variable", asks(wire::ReadChunk{99, 0})},
      {"a piece past the end", asks(wire::ReadChunk{kTensor, 1U << 30U})},
      {"rows of a tensor", asks(wire::ScanRows{kTensor})},
      {"a dense push to a table", asks(wire::Commit{.samples = 1, .pushes = {kPushToTable}})},
      {"an offer to a table", asks(wire::Offer{1, {kPushToTable}})},
      {"an offer of no samples", asks(wire::Offer{0, {kPush}})},
      {"a push twice", asks(wire::Commit{.samples = 1, .pushes = {kPush, kPush}})},
      {"a rate that is no number", asks(wire::Commit{.rates = {{kTensor, std::nan("")}}})},
      {"work that it does not hold", asks(wire::Commit{.completed = {{"q", {0, 1}}}})},
      {"a norm that is no number", asks(wire::Commit{.clip_norm = std::nan("")})},
      {"the state of a table", asks(wire::AccessOptimizerState{kTable})},
      {"a wait that is no number", asks(wire::QueueCall{"q", wire::PopRecord{}, std::nan("")})},
      {"a chunk that nobody asked for", asks(wire::PushChunk{})},
      {"a tensor of 4 TB",
       asks(wire::DeclareVariable{store::tensor_spec("huge", {std::int64_t{1} << 40U}, {})})},
      {"a negative shape", asks(wire::DeclareVariable{{"bad", {-1}, {}, {}}})},
      {"a table from values",
       asks(wire::DeclareVariable{{"bad", {4}, store::SuppliedValues{}, {}, true}})},
      {"first values of NaN",
       asks(wire::DeclareVariable{{"bad", {4}, Constant{std::nan("")}, {}}})},
      {"a chunk that is too long", answers_fetch(1, 0)},
      {"a chunk of NaN", answers_fetch(0, std::nanf(""))},
      {"a bag with a row that is not there",
       [](Rogue& rogue) {
         const std::array<store::Key, 1> keys{1};
         const std::array<std::uint16_t, 1> one{1};
         rogue.ask(wire::ReadBags{kTable, 0, {keys, one, one, {}}});
       }},
      {"bags without gradients",
       [](Rogue& rogue) {
         rogue.commit();
         const auto fetch = rogue.await<wire::FetchRows>();
         const std::array<std::uint16_t, 1> empty{};
         rogue.ask(wire::PushedBags{fetch.slice, fetch.part, {{}, empty, {}, {}}, {}});
       }},
      {"rows without values",
       [](Rogue& rogue) {
         rogue.commit();
         const auto fetch = rogue.await<wire::FetchRows>();
         const std::vector<store::Key> keys{2, 1};
         rogue.ask(wire::PushedRows{fetch.slice, fetch.part, keys, {}, {}});
       }},
  };
}

}  // namespace

int main() try {
  const auto environment = cluster::process_environment();
  const auto addresses = cluster::parse_addresses(environment("SHARDWELL_CONNECT").value());
  transport::EventLoop event_loop(cluster::find_secret({}, addresses, environment));
  for (const auto& [name, offend] : offences()) {
    Rogue rogue(event_loop, addresses.front());
    offend(rogue);
    std::cout << name << ": " << rogue.await<wire::Abort>().message << '\n' << std::flush;
  }

  // This one dies in the middle of its step.
  Rogue rogue(event_loop, addresses.front());
  rogue.commit();
  rogue.await<wire::FetchChunk>();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
