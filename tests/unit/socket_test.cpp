#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "tests/support/random.h"
#include "transport/socket/event_loop.h"
#include "transport/socket/frame_inbox.h"

namespace shardwell::test {
namespace {

using namespace std::chrono_literals;
using transport::Connection;
using transport::Doorbell;

wire::Message chunk(std::uint32_t number, std::span<const float> values) {
  return wire::Request{number, wire::PushChunk{number, values}};
}

/// The values of each chunk in these frames, which must be numbered in order.
void collect(std::span<const std::byte> frames, std::vector<std::vector<float>>& chunks) {
  const std::size_t used = wire::decode_all(frames, [&](const wire::Message& message) {
    const auto& got = std::get<wire::PushChunk>(std::get<wire::Request>(message).body);
    EXPECT_EQ(got.buffer, chunks.size());
    chunks.emplace_back(got.values.begin(), got.values.end());
  });
  EXPECT_EQ(used, frames.size());
}

TEST(FrameInbox, GivesTheFramesWithoutHeartbeatsHoweverTheStreamIsCut) {
  Random random(1);
  std::vector<std::vector<float>> sent;
  wire::Bytes stream;
  for (std::uint32_t number = 0; number < 500; ++number) {
    while (random.one_in(3)) wire::encode(wire::Heartbeat{}, stream);
    wire::encode(chunk(number, sent.emplace_back(random.floats(random.below(40)))), stream);
  }

  transport::FrameInbox inbox;
  std::vector<std::vector<float>> received;
  for (std::span<const std::byte> rest = stream; !rest.empty();) {
    const auto piece = rest.first(std::min(rest.size(), random.below(300)));
    std::ranges::copy(piece, inbox.room(300).begin());
    inbox.add(piece.size());
    rest = rest.subspan(piece.size());
    if (inbox.has_frames() && random.one_in(2))
      collect(random.one_in(2) ? inbox.take_first() : inbox.take_all(), received);
  }
  collect(inbox.take_all(), received);
  EXPECT_EQ(received, sent);
}

/// The two ends of a connection over loopback.
class Sockets : public testing::Test {
 protected:
  Sockets() {
    const std::uint16_t port = loop_.listen(
        "127.0.0.1", 0, [this](Connection accepted) { accepted_.set_value(std::move(accepted)); });
    sender_.emplace(loop_.dial("127.0.0.1", port));
    receiver_.emplace(accepted_.get_future().get());
    receiver_->report_to(bell_);
  }

  /// Sleeps as an engine does, and fails if it is not woken.
  std::span<const std::byte> await_frames() {
    for (;;) {
      const std::uint32_t token = bell_.listen(Doorbell::Listener::caller);
      if (const auto frames = receiver_->take_frames(); !frames.empty()) return frames;
      bell_.sleep(Doorbell::Listener::caller, token, 60s);
      if (bell_.token() == token) throw std::runtime_error("the bell was not rung");
    }
  }

  /// Sends chunks of odd and even sizes, lent and copied, until the socket has no more room.
  std::vector<std::vector<float>> send_until_full() {
    Random random(2);
    std::vector<std::vector<float>> sent;
    for (std::uint32_t number = 0; number < 50 || sender_->backlog() < (1U << 20U); ++number) {
      std::vector<float> values = sent.emplace_back(random.floats(random.below(70'000)));
      const auto tail = std::as_bytes(std::span(values).first(number % 3 > 0 ? values.size() : 0));
      sender_->queue(chunk(number, values), tail);
      std::ranges::fill(values, 0.0F);
      if (random.one_in(2)) sender_->flush();
    }
    return sent;
  }

  Doorbell bell_;
  std::promise<Connection> accepted_;
  transport::EventLoop loop_{"a secret of enough length"};
  std::optional<Connection> sender_;
  std::optional<Connection> receiver_;
};

TEST_F(Sockets, ABacklogLeavesInOrderWithoutAnotherCallOfTheSender) {
  const auto sent = send_until_full();
  sender_->flush();
  std::vector<std::vector<float>> received;
  while (received.size() < sent.size()) collect(await_frames(), received);
  EXPECT_TRUE(received == sent);
  EXPECT_EQ(sender_->backlog(), 0);
}

TEST_F(Sockets, AConnectionSendsAllThatIsQueuedBeforeItCloses) {
  const auto sent = send_until_full();
  sender_.reset();
  std::vector<std::vector<float>> received;
  EXPECT_THAT(
      [&] {
        for (;;) collect(await_frames(), received);
      },
      testing::ThrowsMessage<Error>(testing::HasSubstr("its connection has closed")));
  EXPECT_TRUE(received == sent);
}

TEST_F(Sockets, APeerIsNotSilentWhileItsBytesLieUnread) {
  sender_->send_call(wire::Ack{});
  static_cast<void>(receiver_->await<wire::Ack>());
  const std::vector<std::vector<float>> sent{{1, 2, 3}};
  sender_->queue(chunk(0, sent.front()));
  sender_->flush();
  receiver_->set_timeout(300ms);  // The sender's heartbeats are too rare for this.
  std::this_thread::sleep_for(800ms);

  std::vector<std::vector<float>> received;
  collect(receiver_->take_frames(), received);
  EXPECT_EQ(received, sent);
  EXPECT_THAT([&] { static_cast<void>(await_frames()); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("nothing was heard of it")));
}

}  // namespace
}  // namespace shardwell::test
