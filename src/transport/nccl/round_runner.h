#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "transport/nccl/flat_buckets.h"
#include "transport/nccl/nccl.h"
#include "wire/nccl_participant.h"
#include "wire/settings.h"

namespace shardwell::transport {

/// Runs this rank's NCCL rounds, in order and without blocking.
///
/// Transfers use one stream and updates another. Exchange k has the pushes of wave k and the
/// returns of wave k - 2, so wave k - 1 is updated while that exchange runs.
class NcclRoundRunner {
 public:
  /// `nccl` is null in a single process. The participants outlive the runner.
  NcclRoundRunner(device::Gpu& gpu, std::unique_ptr<Nccl> nccl, std::size_t ranks,
                  std::vector<wire::NcclParticipant*> participants);

  void receive(wire::NcclRound round) { rounds_.push_back(std::move(round)); }

  [[nodiscard]] bool is_idle() const { return rounds_.empty() && running_.empty(); }

  /// Does a bounded amount of work. Returns false if it must wait for the GPU or for a peer.
  ///
  /// A round begins only if `may_begin`. Once its transfers are posted, any CUDA call may block on
  /// them. So the messages that peers need must have been sent by then, or be flushed by another
  /// thread.
  bool advance(bool may_begin);

  /// Advances the clock, and returns how long the current round has made no progress.
  [[nodiscard]] wire::Duration tick(wire::Duration elapsed) {
    return standstill_ =
               stage_ == Stage::idle && running_.empty() ? wire::Duration() : standstill_ + elapsed;
  }

 private:
  static constexpr std::size_t kLag = 2;
  enum class Stage : std::uint8_t { idle, planning, posting };

  struct QueuedRound {
    wire::NcclRound round;
    device::Fence end;
  };

  bool end_oldest();
  bool queue_some(bool may_begin);
  [[nodiscard]] bool can_begin(const wire::NcclRound& round) const;
  void plan(const wire::NcclRound& round);
  void follow_up(const wire::NcclRound& round);

  device::Stream transfer_stream_;
  device::Stream update_stream_;
  FlatBuckets buckets_;
  std::unique_ptr<Nccl> nccl_;
  std::vector<wire::NcclParticipant*> participants_;
  std::deque<wire::NcclRound> rounds_;  // That are not wholly queued on the GPU yet.
  std::deque<QueuedRound> running_;

  Stage stage_ = Stage::idle;
  std::size_t exchange_ = 0;
  wire::Duration standstill_{};
  std::array<device::Fence, kLag> updated_;  // By wave, in turn.
  wire::NcclTransfers transfers_;
};

}  // namespace shardwell::transport
