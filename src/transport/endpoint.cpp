#include "transport/endpoint.h"

#include <cstdio>
#include <string>
#include <utility>

#include "transport/self_channel.h"

namespace shardwell::transport {

void print_line(std::string_view text) {
  const std::string line = "shardwell: " + std::string(text) + "\n";
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));  // Nowhere to complain to.
}

Endpoint::Endpoint(Wiring wiring) : wiring_(std::move(wiring)), arena_(wiring_.window) {
  if (wiring_.doorbell == nullptr) wiring_.doorbell = &private_doorbell_;
  wiring_.channels.push_back(std::make_unique<SelfChannel>(wiring_.self));
  wiring_.peers.at(wiring_.self).channel = wiring_.channels.back().get();
}

void Endpoint::send(wire::Rank to, const wire::Message& message) {
  // Any message may be the one that tells its receiver to read our window.
  if (wiring_.getter != nullptr) wiring_.getter->publish();
  wiring_.peers.at(to).channel->send(to, message);
}

std::size_t Endpoint::backlog() const {
  std::size_t bytes = 0;
  for (const auto& channel : wiring_.channels) bytes += channel->backlog();
  return bytes;
}

std::byte* Endpoint::map(wire::Rank owner, wire::Address address, std::size_t bytes) const {
  if (!address) return nullptr;
  if (owner == wiring_.self) return arena_.find(*address, bytes);
  const std::span<std::byte> window = wiring_.peers.at(owner).window;
  return *address < window.size() && bytes <= window.size() - *address ? &window[*address]
                                                                       : nullptr;
}

bool Endpoint::can_get(wire::Rank /*owner*/, wire::Address address) const {
  return wiring_.getter != nullptr && address && *address < Arena::kPrivate;
}

void Endpoint::get(wire::Rank owner, wire::Address address, std::span<std::byte> into,
                   std::function<void()> done) {
  wiring_.getter->get(owner, address.value(), into, std::move(done));
}

bool Endpoint::receive(const Deliver& deliver) {
  bool progressed = wiring_.getter != nullptr && wiring_.getter->poll();
  for (const auto& channel : wiring_.channels) progressed |= channel->receive(deliver);
  return progressed;
}

bool Endpoint::flush() {
  bool progressed = false;
  for (const auto& channel : wiring_.channels) progressed |= channel->flush();
  return progressed;
}

}  // namespace shardwell::transport
