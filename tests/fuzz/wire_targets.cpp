// What comes over a connection: frames, and a standing server's workers.

#include <deque>

#include "protocol/rank_state_machine.h"
#include "tests/fuzz/target.h"
#include "transport/socket/frame_inbox.h"
#include "wire/frame.h"
#include "wire/records.h"
#include "wire/spec_fields.h"

namespace shardwell::fuzz {
namespace {

constexpr wire::WorkerIndex kGuests = 3;
const std::vector<Field> kFields{{"state", Type::float32, {kAnyExtent, 2}}, {"end", Type::uint8}};

/// A request is from the worker that its ticket names.
std::vector<std::vector<wire::Request>> conversations() {
  static const std::vector<float> values(8, 0.5F);
  static const std::vector<store::Key> keys{3, 9};
  static const std::vector<store::RowMetadata> notes{{1, 0}, {2, 0}};
  static const std::vector<std::uint16_t> lengths{2, 1};
  static const std::vector<std::uint16_t> numbers{0, 1, 1};
  const wire::PackedBags bags{keys, lengths, numbers, std::span(values).first(3)};
  static wire::ChunkCompressor packer;
  const auto four = std::span(values).first(4);
  const wire::DeclareVariable tensor{store::tensor_spec("w", {4}, {Normal{}, Adam{}})};
  const wire::DeclareVariable table{
      store::table_spec("t", 4, {.optimizer = Adagrad{}, .evict_after = 2})};
  const wire::Push push{.address = {}, .replica = 0, .id = 1};
  const wire::Offer offer{1, {push}, {{0, 0.1}}};
  const wire::Commit dense{.samples = 1, .pushes = {push}, .rates = {{0, 0.1}}};
  const wire::Commit sparse{
      .samples = 2, .row_pushes = {{0, {}, {}, 2, 2, {3, 9}}}, .clip_norm = 1};
  const wire::CollectiveInput sum{
      {wire::CollectiveKind::all_reduce, wire::ElementType::float32, {}, 0, 16},
      16,
      std::as_bytes(four)};
  const wire::CollectiveInput large{sum.collective, 16, {}};
  const wire::Commit read{.samples = 1, .pushes = {push}, .reads = {{0}}};
  const wire::CollectiveInput gather{{wire::CollectiveKind::all_gather}, 16, std::as_bytes(four)};
  return {
      {{0, tensor},
       {0, dense},
       {0, wire::PushChunk{4, four}},
       {1, wire::ReadChunk{0, 0, kernels::Format::bfloat16}},
       {0, offer},
       {0, wire::WithdrawOffers{}},
       {0, wire::PushChunk{4, {}}},
       {0, offer},
       {0, dense},
       {0, wire::CompressedPushChunk{4, packer.pack(kernels::Format::float16, four)}},
       {2, wire::AccessOptimizerState{0, 0, {{1, {{0, 0, 0, 0}, {1, 1, 1, 1}}}}}},
       {0, wire::Leave{}}},
      {{0, table},
       {1, table},
       {0, wire::ReadRows{0, 0, true, {}, keys}},
       {0, sparse},
       {0, wire::PushedRows{1, 0, keys, notes, values}},
       {0, wire::ReadBags{0, 0, bags}},
       {0, sparse},
       {0, wire::PushedBags{2, 0, bags, values}},
       {1, wire::ScanRows{}},
       {2, wire::GetShardStats{0, 0}}},
      {{0, sum}, {1, sum}, {2, sum}, {0, gather}, {1, gather}, {2, wire::Leave{}}},
      {{0, large}, {1, large}, {2, large}, {1, wire::CollectiveSlice{0, std::as_bytes(four)}}},
      {{0, tensor}, {0, read}, {0, wire::PushChunk{4, four}}, {0, dense}},
      {{0, wire::AddToCounter{"n", 2}},
       {1, wire::TakeWork{"work", 10, 4}},
       {1, wire::Commit{.remembered = "place", .completed = {{"work", {0, 4}}}}},
       {1, wire::SitOut{}},
       {2, wire::WatchCheckpoints{}}},
      {{0, wire::QueueCall{"q", wire::OpenQueue{wire::layout_of(kFields), 2}}},
       {1, wire::QueueCall{"q", wire::PopRecord{{}, true}, 0.5}},
       {0, wire::QueueCall{"q", wire::PushRecord{"one"}}},
       {0, wire::QueueCall{"q", wire::PushRecord{"two"}}},
       {2, wire::QueueCall{"q", wire::SampleRecords{2, 1}}},
       {0, wire::QueueCall{"q", wire::CloseQueue{}}}},
  };
}

/// The parts are frames, the frame of a call, and a queue's record.
void feed_wire(std::string_view input) {
  const std::vector<std::string> parts = parts_of(input, 3);
  const wire::Bytes frames = as_bytes(parts[0]);
  std::size_t others = 0;  // Frames that are no heartbeats.
  wire::decode_all(frames, [&](const wire::Message& message) {
    if (!std::holds_alternative<wire::Heartbeat>(message)) ++others;
    wire::Bytes once;
    wire::Bytes twice;
    wire::encode(message, once);
    wire::encode(wire::decode(once), twice);
    expect(once == twice, "a message reads as it is written");
  });
  transport::FrameInbox inbox;
  std::ranges::copy(frames, inbox.room(frames.size()).begin());
  inbox.add(frames.size());
  wire::decode_all(inbox.take_all(), [&](const wire::Message& message) {
    if (!std::holds_alternative<wire::Heartbeat>(message)) --others;
  });
  expect(others == 0, "an inbox keeps every frame but the heartbeats");
  const wire::Bytes call = as_bytes(parts[1]);
  if (const std::size_t size = wire::whole_frame_size(call))
    static_cast<void>(wire::decode_call(std::span(call).first(size)));
  if (!parts[2].empty()) static_cast<void>(wire::decode_record(parts[2], kFields));
}

std::vector<std::string> wire_seeds() {
  wire::Bytes call;
  wire::encode_call(wire::JoinRequest{"job", {}, "host", false, {}, {}}, call);
  const std::vector<float> state(4);
  const Record record{Array(state, {2, 2}), std::uint8_t{1}};
  std::vector<std::string> seeds{
      joined({"", as_text(call), wire::encode_record(record, kFields, "q")})};
  for (const std::vector<wire::Request>& conversation : conversations()) {
    wire::Bytes frames;
    for (const wire::Request& request : conversation) wire::encode(request, frames);
    seeds.push_back(as_text(frames));
  }
  return seeds;
}

/// A job on one standing ps. Nobody listens to its replies.
class LoneServer final : private wire::Port {
 public:
  LoneServer() {
    for (wire::WorkerIndex worker = 0; worker < kGuests; ++worker) {
      roster_.seat(worker, "host", worker);
      member_.server()->coordinator().admit(worker);
    }
  }

  void receive(wire::Request request) {
    const wire::Rank from = roster_.workers()[request.request_id % kGuests];
    member_.receive(from, std::move(request));
    member_.tick(std::chrono::milliseconds(100));
    while (member_.advance() || !to_itself_.empty()) {
      for (const wire::Bytes& frame : std::exchange(to_itself_, {}))
        member_.receive(0, wire::decode(frame));
    }
    if (const auto& error = member_.final_error()) {
      if (error->category() == ErrorCategory::internal) throw std::logic_error(error->what());
      throw Error(ErrorCategory::usage, error->what());
    }
  }

  [[nodiscard]] bool has_dropped_a_worker() const { return has_dropped_a_worker_; }

 private:
  void send(wire::Rank to, const wire::Message& message) override {
    if (to == 0) return wire::encode(message, to_itself_.emplace_back());
    has_dropped_a_worker_ |= std::holds_alternative<wire::Abort>(message);
  }
  [[nodiscard]] std::size_t backlog() const override { return 0; }
  [[nodiscard]] wire::Region allocate(std::size_t bytes) override {
    return {memory_.emplace_back(bytes).data(), std::nullopt};
  }
  [[nodiscard]] std::byte* map(wire::Rank /*owner*/, wire::Address /*address*/,
                               std::size_t /*bytes*/) const override {
    return nullptr;
  }
  [[nodiscard]] bool can_get(wire::Rank /*owner*/, wire::Address /*address*/,
                             std::size_t /*bytes*/) const override {
    return false;
  }
  void get(wire::Rank /*owner*/, wire::Address /*address*/, std::span<std::byte> /*into*/,
           std::function<void()> /*done*/) override {
    expect(false, "there is no window to read");
  }
  void notice(std::string_view /*text*/) override {}

  wire::Roster roster_ = wire::Roster::elastic({"ps:1"});
  wire::JobSettings settings_{
      .staleness = {}, .buffer_bytes = 1U << 20U, .memory_limit = 4U << 20U, .is_elastic = true};
  store::TaskRunner threads_;
  std::deque<store::PageBuffer> memory_;
  std::vector<wire::Bytes> to_itself_;
  bool has_dropped_a_worker_ = false;
  protocol::RankStateMachine member_{
      {*this, roster_, settings_, 0, threads_}, 0, nullptr, [](const Error&) {}};
};

/// Requests follow each other without frames, whose sizes few mutations would survive.
void feed_server(std::string_view input) {
  const wire::Bytes bytes = as_bytes(input);
  LoneServer server;
  for (wire::BinaryReader reader(bytes); reader.remaining() > 0;)
    server.receive(reader.next<wire::Request>());
  if (server.has_dropped_a_worker()) wire::malformed();
}

std::vector<std::string> server_seeds() {
  std::vector<std::string> seeds;
  for (const std::vector<wire::Request>& conversation : conversations()) {
    wire::Bytes bytes;
    wire::BinaryWriter writer(bytes);
    for (const wire::Request& request : conversation) writer.write(request);
    seeds.push_back(as_text(bytes));
  }
  return seeds;
}

}  // namespace

const Target kWire{"wire", feed_wire, wire_seeds};
const Target kServer{"server", feed_server, server_seeds};

}  // namespace shardwell::fuzz
