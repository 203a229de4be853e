#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/page_buffer.h"
#include "tests/support/random.h"
#include "transport/self_channel.h"
#include "transport/shared_memory/ring_buffer.h"
#include "transport/window_allocator.h"

namespace shardwell::test {
namespace {

TEST(Ring, CarriesAStreamInOrderThroughAnyPatternOfCalls) {
  const store::PageBuffer memory(transport::RingBuffer::footprint(64));
  transport::RingBuffer writer(memory.as<std::byte>());
  transport::RingBuffer reader(memory.as<std::byte>());
  Random random(1);
  wire::Bytes sent(10'000);
  for (std::byte& byte : sent) byte = static_cast<std::byte>(random.bits());

  wire::Bytes received;
  for (std::span<const std::byte> rest = sent; received.size() < sent.size();) {
    const auto offered = rest.first(std::min(rest.size(), random.below(100)));
    const std::size_t written = writer.write(offered);
    rest = rest.subspan(written);
    if (written < offered.size() || random.one_in(2)) {
      reader.read(received);
      ASSERT_EQ(reader.writer_is_stuck(), written < offered.size());
    }
  }
  EXPECT_EQ(received, sent);
}

TEST(Doorbell, ADeferredCommitWakesOnlyAWaitingCaller) {
  using Listener = transport::Doorbell::Listener;
  const auto wakes = [](bool defers, Listener listener) {
    transport::Doorbell bell;
    bell.defer_commits(defers);
    const std::uint32_t token = bell.listen(listener);
    bell.ring_for_commit();
    return bell.token() != token;
  };
  EXPECT_FALSE(wakes(true, Listener::background));
  EXPECT_TRUE(wakes(true, Listener::caller));
  EXPECT_TRUE(wakes(false, Listener::background));
}

TEST(SelfChannel, DeliversLentBytesInPlaceAndInTheirTurn) {
  transport::SelfChannel channel(0);
  const auto values = std::make_shared<const std::vector<float>>(100, 1.0F);
  const auto chunk = [&](std::uint32_t number) {
    return wire::Request{number, wire::PushChunk{number, *values}};
  };
  const std::vector<bool> is_lent{true, false, false, true, true, false};
  for (std::uint32_t i = 0; i < is_lent.size(); ++i) {
    is_lent[i] ? channel.lend(0, chunk(i), {std::as_bytes(std::span(*values)), values})
               : channel.send(0, chunk(i));
  }
  EXPECT_GE(channel.backlog(), is_lent.size() * 400);

  std::vector<bool> is_in_place;
  EXPECT_TRUE(channel.receive([&](wire::Rank /*from*/, const wire::Message& message) {
    const auto& got = std::get<wire::PushChunk>(std::get<wire::Request>(message).body);
    EXPECT_EQ(got.buffer, is_in_place.size());
    is_in_place.push_back(got.values.data() == values->data());
  }));
  EXPECT_EQ(is_in_place, is_lent);
  EXPECT_EQ(channel.backlog(), 0);
  EXPECT_EQ(values.use_count(), 1);
}

TEST(Arena, GoesOnInPrivateMemoryWhenTheWindowIsFull) {
  const store::PageBuffer window(4096);
  transport::WindowAllocator arena(window.as<std::byte>());
  const wire::Region inside = arena.allocate(4000);
  const wire::Region outside = arena.allocate(100);
  EXPECT_EQ(inside.data, window.data());
  EXPECT_GE(outside.address, transport::WindowAllocator::kPrivate);
  EXPECT_EQ(arena.find(*inside.address + 8, 16), inside.data + 8);
  EXPECT_EQ(arena.find(*outside.address + 8, 16), outside.data + 8);
  EXPECT_EQ(arena.find(*outside.address, 4096), nullptr);
}

// Pages beyond the end of a file raise SIGBUS, as those of a full /dev/shm do.
TEST(Arena, NeverHandsOutPagesThatTheKernelCannotBack) {
  constexpr std::size_t kMapped = std::size_t{1} << 20U;
  const int file = memfd_create("window", 0);
  ASSERT_EQ(ftruncate(file, kMapped / 2), 0);
  void* window = mmap(nullptr, kMapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  transport::WindowAllocator arena({static_cast<std::byte*>(window), kMapped});
  EXPECT_LT(arena.allocate(kMapped / 4).address, transport::WindowAllocator::kPrivate);
  EXPECT_GE(arena.allocate(kMapped / 2).address, transport::WindowAllocator::kPrivate);
  munmap(window, kMapped);
  close(file);
}

}  // namespace
}  // namespace shardwell::test
