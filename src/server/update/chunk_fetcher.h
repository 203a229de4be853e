#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "store/page_buffer.h"
#include "wire/port.h"

namespace shardwell::server {

/// One worker's push to a tensor. The worker keeps the values until the step is applied.
struct DensePush {
  wire::WorkerIndex worker = 0;
  wire::RequestId request_id = 0;
  wire::Address address;
  float weight = 1;
  kernels::Format format = kernels::Format::float32;  ///< These two are as in its `wire::Push`.
  wire::Address replica{};
  wire::PushKind kind = wire::PushKind::assign;
};

/// The workers that have left or died.
using LostWorkers = std::set<wire::WorkerIndex>;

/// Fetches every worker's values for one chunk into a fixed pool of buffers, for a kernel to read.
///
/// Values in a mapped window are read in place. When the buffers run out, those that have arrived
/// are summed into one and the rest are reused. That sum follows worker order, as the kernels do,
/// so it changes no bit.
///
/// If a worker is lost, a chunk becomes the mean over the samples that arrived. If none did, or an
/// assignment is missing, `use` gets no sources.
class ChunkFetcher {
 public:
  using Use = std::function<void(std::span<const kernels::Source>)>;

  ChunkFetcher(const wire::JobContext& context, const LostWorkers& lost);

  /// Whether `gather` may be called. Only the newest chunk can wait for buffers, so older ones
  /// always finish and free some.
  [[nodiscard]] bool accepting() const { return short_of_buffers_ == nullptr; }

  /// Calls `use`, now or from a later `advance`. `parts` must live until then.
  void gather(wire::VariableId variable, store::ElementRange range,
              std::span<const DensePush> parts, Use use);

  [[nodiscard]] bool expects(wire::WorkerIndex worker, const wire::PushChunk& payload) const;
  void receive(const wire::PushChunk& payload);
  /// REQUIRES: the worker has been added to the lost workers.
  void lose(wire::WorkerIndex worker);

  /// A worker and a variable for which a fetch is outstanding.
  using Awaited = std::optional<std::pair<wire::WorkerIndex, wire::VariableId>>;
  [[nodiscard]] Awaited awaited() const;

  /// Finishes a complete chunk, or fetches more. Returns false if it could do neither.
  bool advance();

 private:
  struct PendingChunk {
    wire::VariableId variable = 0;
    store::ElementRange range;
    std::span<const DensePush> unasked;
    Use use;
    std::vector<kernels::Source> sources;
    std::vector<std::uint32_t> buffers;
    std::size_t awaited = 0;
    std::vector<const DensePush*> missing;
    std::size_t parts = 0;
  };

  struct Buffer {
    store::PageBuffer memory;
    PendingChunk* awaiting = nullptr;
    const DensePush* part = nullptr;
  };

  bool ask(PendingChunk& chunk);
  void fetch(PendingChunk& chunk, const DensePush& part, wire::Address address);
  void fold(PendingChunk& chunk);
  void arrived(std::uint32_t buffer);
  static void make_up_for_missing(PendingChunk& chunk);
  void finish(std::list<PendingChunk>::iterator chunk);
  [[nodiscard]] std::span<float> space(std::uint32_t buffer, const PendingChunk& chunk);

  wire::JobContext context_;
  const LostWorkers& lost_;
  std::vector<Buffer> buffers_;
  std::vector<std::uint32_t> free_;
  std::list<PendingChunk> chunks_;
  std::list<PendingChunk> spare_;  // Finished chunks, kept for the capacity of their vectors.
  PendingChunk* short_of_buffers_ = nullptr;
};

}  // namespace shardwell::server
