#include "transport/endpoint.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "transport/self_channel.h"

namespace shardwell::transport {
namespace {

template <class Call>
void unlocked(std::mutex& held, const Call& call) {
  held.unlock();
  const std::unique_ptr<std::mutex, decltype([](std::mutex* mutex) { mutex->lock(); })> relock(
      &held);
  call();
}

}  // namespace

void print_line(std::string_view text) {
  const std::string line = "shardwell: " + std::string(text) + "\n";
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));  // Nowhere to complain to.
}

Endpoint::Endpoint(Routes routes) : routes_(std::move(routes)), arena_(routes_.window) {
  if (routes_.doorbell == nullptr) routes_.doorbell = &private_doorbell_;
  routes_.channels.push_back(std::make_unique<SelfChannel>(routes_.self));
  routes_.peers.resize(std::max<std::size_t>(routes_.peers.size(), routes_.self + 1));
  routes_.peers[routes_.self].channel = routes_.channels.back().get();
  for (const auto& channel : routes_.channels) channel->report_to(*routes_.doorbell);
  for (wire::Rank rank = 0; rank < routes_.peers.size() && !shared_host_; ++rank) {
    if (!routes_.peers[rank].window.empty()) shared_host_ = std::min(rank, routes_.self);
  }
}

void Endpoint::lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) {
  const std::scoped_lock lock(mutex_);
  has_sent_stop_ |= std::holds_alternative<wire::Stop>(message);
  if (has_sent_stop_ && std::holds_alternative<wire::Heartbeat>(message))
    return;  // `Stop` is the last message.
  // Any message may be the one that tells its receiver to read our window.
  if (routes_.rma != nullptr) routes_.rma->publish();
  Channel* const own = to < routes_.peers.size() ? routes_.peers[to].channel : nullptr;
  Channel& channel = own != nullptr ? *own : *routes_.others;
  loan.bytes.empty() ? channel.send(to, message) : channel.lend(to, message, loan);
}

std::size_t Endpoint::backlog() const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& channel : routes_.channels) bytes += channel->backlog();
  return bytes;
}

std::byte* Endpoint::map(wire::Rank owner, wire::Address address, std::size_t bytes) const {
  if (!address || owner >= routes_.peers.size()) return nullptr;
  if (owner == routes_.self) return arena_.find(*address, bytes);
  const std::span<std::byte> window = routes_.peers.at(owner).window;
  return *address < window.size() && bytes <= window.size() - *address ? &window[*address]
                                                                       : nullptr;
}

// With an old size of 0, mremap duplicates a shared mapping.
bool Endpoint::alias(wire::Rank owner, wire::Address address, std::span<std::byte> pages) {
  constexpr std::size_t kMostAliases = 8192;  // Each takes two of a process's 65,530 mappings.
  std::byte* const source = map(owner, address, pages.size());
  return source != nullptr && host_sharing(address) && ++aliases_ <= kMostAliases &&
         // NOLINTNEXTLINE(*-vararg)
         mremap(source, 0, pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, pages.data()) != MAP_FAILED;
}

std::optional<wire::HostId> Endpoint::host_sharing(wire::Address own) const {
  return own < WindowAllocator::kPrivate ? shared_host_ : std::nullopt;
}

bool Endpoint::is_mapped_by(wire::Rank peer, wire::Address own) const {
  return peer == routes_.self || (own < WindowAllocator::kPrivate && peer < routes_.peers.size() &&
                                  !routes_.peers[peer].window.empty());
}

bool Endpoint::can_get(wire::Rank /*owner*/, wire::Address address, std::size_t bytes) const {
  return routes_.rma != nullptr && address && *address + bytes <= routes_.rma_bytes;
}

void Endpoint::get(wire::Rank owner, wire::Address address, std::span<std::byte> into,
                   std::function<void()> done) {
  const std::scoped_lock lock(mutex_);
  routes_.rma->get(owner, address.value(), into,
                   [this, done = std::move(done)] { unlocked(mutex_, done); });
}

bool Endpoint::receive(const MessageHandler& deliver) {
  const MessageHandler pass_on = [&](wire::Rank from, wire::Message&& message) {
    unlocked(mutex_, [&] { deliver(from, std::move(message)); });
  };
  const std::scoped_lock lock(mutex_);
  bool progressed = routes_.rma != nullptr && routes_.rma->poll();
  for (const auto& channel : routes_.channels) progressed |= channel->receive(pass_on);
  return progressed;
}

bool Endpoint::flush() {
  const std::scoped_lock lock(mutex_);
  bool progressed = false;
  for (const auto& channel : routes_.channels) progressed |= channel->flush();
  return progressed;
}

}  // namespace shardwell::transport
