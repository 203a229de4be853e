#include "transport/mpi/mpi_channel.h"

#include <algorithm>
#include <utility>

#include "store/tensor/blocks.h"
#include "transport/mpi/mpi_calls.h"
#include "wire/frame.h"

namespace shardwell::transport {
namespace {

// The first fragment has the odd bytes, and its tag counts the full ones that follow.
constexpr int kFragmentBytes = 60 << 10;  // Open MPI's eager limit over TCP is 64 KiB.
constexpr int kFollowingTag = 0;
constexpr std::size_t kFullBatchBytes = std::size_t{128} << 10U;
constexpr std::size_t kBatchesKept = 32;  // Also the most that are received at once.

}  // namespace

void MpiChannel::send(wire::Rank to, const wire::Message& message) { append(to, message, {}); }

void MpiChannel::lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) {
  append(to, message, {loan.bytes.subspan(loan.bytes.size() % kFragmentBytes), loan.owner});
}

void MpiChannel::append(wire::Rank to, const wire::Message& message, wire::Loan tail) {
  const auto [batch, is_new] = filling_.try_emplace(to);
  if (is_new && !spare_outgoing_.empty()) {
    batch->second = std::move(spare_outgoing_.back());
    spare_outgoing_.pop_back();
  }
  const std::size_t before = batch->second.size();
  wire::encode_head(message, tail.bytes, batch->second);
  backlog_ += batch->second.size() - before + tail.bytes.size();
  if (batch->second.size() >= kFullBatchBytes || !tail.bytes.empty()) {
    post(to, std::move(batch->second), std::move(tail));
    filling_.erase(batch);
  }
}

void MpiChannel::post(wire::Rank to, wire::Bytes bytes, wire::Loan tail) {
  Batch& batch = outgoing_[to].emplace_back();
  batch.bytes = std::move(bytes);
  batch.tail = std::move(tail);
  const std::size_t following = (batch.bytes.size() + batch.tail.bytes.size() - 1) / kFragmentBytes;
  for (std::span<const std::byte> rest :
       {std::span(std::as_const(batch.bytes)), batch.tail.bytes}) {
    while (!rest.empty()) {
      const std::size_t count = (rest.size() - 1) % kFragmentBytes + 1;
      const int tag = batch.fragments.empty() ? static_cast<int>(following) : kFollowingTag;
      check(MPI_Isend(rest.data(), static_cast<int>(count), MPI_BYTE, static_cast<int>(to), tag,
                      comm_, &batch.fragments.emplace_back()),
            "MPI_Isend");
      rest = rest.subspan(count);
    }
  }
}

bool MpiChannel::flush() {
  const bool posts = !filling_.empty();
  for (auto& [to, bytes] : filling_) post(to, std::move(bytes), {});
  filling_.clear();
  return release_sent() || posts;
}

bool MpiChannel::release_sent() {
  const std::size_t before = backlog_;
  for (auto& [to, batches] : outgoing_) {
    for (; !batches.empty() && are_complete(batches.front().fragments); batches.pop_front()) {
      wire::Bytes& bytes = batches.front().bytes;
      backlog_ -= bytes.size() + batches.front().tail.bytes.size();
      bytes.clear();
      if (spare_outgoing_.size() < kBatchesKept) spare_outgoing_.push_back(std::move(bytes));
    }
  }
  std::erase_if(outgoing_, [](const auto& queue) { return queue.second.empty(); });
  return backlog_ < before;
}

bool MpiChannel::receive(const MessageHandler& deliver) {
  bool progressed = incoming_.size() < kBatchesKept && accept_one();
  for (auto next = incoming_.begin(); next != incoming_.end();) {
    const auto batch = next++;
    // Batches are delivered in order for each sender, but senders do not wait for each other.
    const bool is_first = std::ranges::find(incoming_, batch->peer, &Batch::peer) == batch;
    if (!is_first || !are_complete(batch->fragments)) continue;

    spare_incoming_.splice(spare_incoming_.begin(), incoming_, batch);
    const std::size_t used =
        wire::decode_all(std::span(batch->bytes).first(batch->size),
                         [&](wire::Message&& m) { deliver(batch->peer, std::move(m)); });
    if (used != batch->size) wire::malformed();
    progressed = true;
  }
  return progressed;
}

bool MpiChannel::accept_one() {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  check(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &found, &message, &status), "MPI_Improbe");
  if (found == 0) return false;
  int count = 0;
  check(MPI_Get_count(&status, MPI_BYTE, &count), "MPI_Get_count");

  if (spare_incoming_.empty()) spare_incoming_.emplace_back();
  incoming_.splice(incoming_.end(), spare_incoming_, spare_incoming_.begin());
  Batch& batch = incoming_.back();
  batch.peer = static_cast<wire::Rank>(status.MPI_SOURCE);
  const int size = count + status.MPI_TAG * kFragmentBytes;
  batch.size = store::round_up(static_cast<std::size_t>(size), wire::kFrameAlignment);
  batch.bytes.resize(std::max(batch.bytes.size(), batch.size));
  batch.fragments.clear();
  check(MPI_Imrecv(batch.bytes.data(), count, MPI_BYTE, &message, &batch.fragments.emplace_back()),
        "MPI_Imrecv");
  // Messages do not overtake each other, so the next probe finds the first fragment of a batch.
  for (int at = count; at < size; at += kFragmentBytes) {
    check(MPI_Irecv(batch.bytes.data() + at, kFragmentBytes, MPI_BYTE, status.MPI_SOURCE,
                    kFollowingTag, comm_, &batch.fragments.emplace_back()),
          "MPI_Irecv");
  }
  return true;
}

}  // namespace shardwell::transport
