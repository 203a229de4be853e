#include "transport/mpi/mpi_channel.h"

#include <algorithm>
#include <utility>

#include "transport/mpi/mpi_calls.h"
#include "wire/frame.h"

namespace shardwell::transport {
namespace {

constexpr int kTag = 0;
constexpr std::size_t kFullBatchBytes = std::size_t{128} << 10U;
constexpr std::size_t kBatchesKept = 32;  // Also the most that are received at once.

}  // namespace

void MpiChannel::send(wire::Rank to, const wire::Message& message) {
  const auto [batch, is_new] = filling_.try_emplace(to);
  if (is_new && !spare_outgoing_.empty()) {
    batch->second = std::move(spare_outgoing_.back());
    spare_outgoing_.pop_back();
  }
  const std::size_t before = batch->second.size();
  wire::encode(message, batch->second);
  backlog_ += batch->second.size() - before;
  if (batch->second.size() >= kFullBatchBytes) {
    post(to, std::move(batch->second));
    filling_.erase(batch);
  }
}

void MpiChannel::post(wire::Rank to, wire::Bytes bytes) {
  Batch& batch = outgoing_.emplace_back();
  batch.bytes = std::move(bytes);
  check(MPI_Isend(batch.bytes.data(), static_cast<int>(batch.bytes.size()), MPI_BYTE,
                  static_cast<int>(to), kTag, comm_, &batch.request),
        "MPI_Isend");
}

bool MpiChannel::flush() {
  const bool posts = !filling_.empty();
  for (auto& [to, bytes] : filling_) post(to, std::move(bytes));
  filling_.clear();

  const std::size_t before = backlog_;
  for (auto batch = outgoing_.begin(); batch != outgoing_.end();) {
    if (!is_complete(batch->request)) {
      ++batch;
      continue;
    }
    backlog_ -= batch->bytes.size();
    batch->bytes.clear();
    if (spare_outgoing_.size() < kBatchesKept) spare_outgoing_.push_back(std::move(batch->bytes));
    batch = outgoing_.erase(batch);
  }
  return posts || backlog_ < before;
}

bool MpiChannel::receive(const MessageHandler& deliver) {
  bool progressed = incoming_.size() < kBatchesKept && accept_one();
  for (auto next = incoming_.begin(); next != incoming_.end();) {
    const auto batch = next++;
    // Batches are delivered in order for each sender, but senders do not wait for each other.
    const bool is_first = std::ranges::find(incoming_, batch->peer, &Batch::peer) == batch;
    if (!is_first || !is_complete(batch->request)) continue;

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
  check(MPI_Improbe(MPI_ANY_SOURCE, kTag, comm_, &found, &message, &status), "MPI_Improbe");
  if (found == 0) return false;
  int count = 0;
  check(MPI_Get_count(&status, MPI_BYTE, &count), "MPI_Get_count");

  if (spare_incoming_.empty()) spare_incoming_.emplace_back();
  incoming_.splice(incoming_.end(), spare_incoming_, spare_incoming_.begin());
  Batch& batch = incoming_.back();
  batch.peer = static_cast<wire::Rank>(status.MPI_SOURCE);
  batch.size = static_cast<std::size_t>(count);
  batch.bytes.resize(std::max(batch.bytes.size(), batch.size));
  check(MPI_Imrecv(batch.bytes.data(), count, MPI_BYTE, &message, &batch.request), "MPI_Imrecv");
  return true;
}

}  // namespace shardwell::transport
