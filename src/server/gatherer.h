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
#include "store/pages.h"
#include "wire/port.h"

namespace shardwell::server {

/// One worker's push to a tensor. The worker keeps the values until the step is applied.
struct Part {
  wire::WorkerIndex worker = 0;
  wire::Ticket ticket = 0;
  wire::Address address;
  float weight = 1;
  kernels::Format format = kernels::Format::float32;  ///< These two are as in its `wire::Push`.
  wire::Address replica{};
  wire::PushKind kind = wire::PushKind::assign;
};

/// The workers that have left or died.
using Lost = std::set<wire::WorkerIndex>;

/// Fetches every worker's values for one chunk into a fixed pool of buffers, for a kernel to read.
///
/// Values in a mapped window are read in place. When the buffers run out, those that have arrived
/// are summed into one and the rest are reused. That sum follows worker order, as the kernels do,
/// so it changes no bit.
///
/// If a worker is lost, a chunk becomes the mean over the samples that arrived. If none did, or an
/// assignment is missing, `use` gets no sources.
class Gatherer {
 public:
  using Use = std::function<void(std::span<const kernels::Source>)>;

  Gatherer(const wire::Context& context, const Lost& lost);

  /// Whether `gather` may be called. Only the newest chunk can wait for buffers, so older ones
  /// always finish and free some.
  [[nodiscard]] bool accepting() const { return hungry_ == nullptr; }

  /// Calls `use`, now or from a later `advance`. `parts` must live until then.
  void gather(wire::VariableId variable, store::Range range, std::span<const Part> parts, Use use);

  [[nodiscard]] bool expects(wire::WorkerIndex worker, const wire::Chunk& chunk) const;
  void receive(const wire::Chunk& chunk);
  /// REQUIRES: the worker has been added to the lost workers.
  void lose(wire::WorkerIndex worker);

  /// A worker and a variable for which a fetch is outstanding.
  using Awaited = std::optional<std::pair<wire::WorkerIndex, wire::VariableId>>;
  [[nodiscard]] Awaited awaited() const;

  /// Finishes a complete chunk, or fetches more. Returns false if it could do neither.
  bool advance();

 private:
  struct Piece {
    wire::VariableId variable = 0;
    store::Range range;
    std::span<const Part> unasked;
    Use use;
    std::vector<kernels::Source> sources;
    std::vector<std::uint32_t> buffers;
    std::size_t awaited = 0;
    std::vector<const Part*> missing;
    std::size_t parts = 0;
  };

  struct Buffer {
    store::Pages memory;
    Piece* awaiting = nullptr;
    const Part* part = nullptr;
  };

  bool ask(Piece& piece);
  void fetch(Piece& piece, const Part& part, wire::Address address);
  void fold(Piece& piece);
  void arrived(std::uint32_t buffer);
  static void make_up_for_missing(Piece& piece);
  void finish(std::list<Piece>::iterator piece);
  [[nodiscard]] std::span<float> space(std::uint32_t buffer, const Piece& piece);

  wire::Context context_;
  const Lost& lost_;
  std::vector<Buffer> buffers_;
  std::vector<std::uint32_t> free_;
  std::list<Piece> pieces_;
  std::list<Piece> spare_;  // Finished pieces, kept for the capacity of their vectors.
  Piece* hungry_ = nullptr;
};

}  // namespace shardwell::server
