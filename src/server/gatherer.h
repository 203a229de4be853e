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

/// One worker's values for a whole tensor, which it keeps until the ps has taken its part.
struct Part {
  wire::WorkerIndex worker = 0;
  wire::Ticket ticket = 0;
  wire::Address address;
  float weight = 1;
  kernels::Format format = kernels::Format::float32;  ///< These two are as in its `wire::Push`.
  wire::Address replica{};
  wire::PushKind kind = wire::PushKind::assign;
};

/// The workers from which nothing more will come.
using Lost = std::set<wire::WorkerIndex>;

/// Brings the workers' values for one piece within reach of a kernel, in a fixed amount of memory.
///
/// What lies in a mapped window is read in place. The rest is fetched into buffers. When those run
/// out, the parts that have arrived are summed into one buffer and the others reused. That sum
/// follows worker order as the kernels' does, so it changes no bit.
///
/// A piece goes on without the parts of a lost worker: it is the mean over the samples that came.
/// If none came, or an assignment is missing, `use` gets no sources.
class Gatherer {
 public:
  using Use = std::function<void(std::span<const kernels::Source>)>;

  Gatherer(const wire::Context& context, const Lost& lost);

  /// Whether `gather` may be called. Only the newest piece can be short of buffers, so the older
  /// ones always finish and free some.
  [[nodiscard]] bool accepting() const { return hungry_ == nullptr; }

  /// Calls `use`, now or from a later `advance`. `parts` must live until then.
  void gather(wire::VariableId variable, store::Range range, std::span<const Part> parts, Use use);

  [[nodiscard]] bool expects(wire::WorkerIndex worker, const wire::Chunk& chunk) const;
  void receive(const wire::Chunk& chunk);
  /// Call it once the worker is among the lost.
  void lose(wire::WorkerIndex worker);

  /// A worker whose values have been asked for and have not come, and their variable.
  using Awaited = std::optional<std::pair<wire::WorkerIndex, wire::VariableId>>;
  [[nodiscard]] Awaited awaited() const;

  /// Uses a piece whose parts have all arrived, or asks for more. False if it could do neither.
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
