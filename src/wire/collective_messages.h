#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "shardwell/worker.h"
#include "wire/roster.h"

// The messages of collectives. Workers meet at ps 0, which answers a small collective at once. A
// large one is cut into slices, which all ps ranks fetch, combine and return.

namespace shardwell::wire {

enum class CollectiveKind : std::uint8_t {
  barrier,
  all_reduce,
  broadcast,
  all_gather,
  reduce_scatter
};
enum class ElementType : std::uint8_t { byte, float32, float64, int64 };

[[nodiscard]] constexpr std::size_t bytes_of(ElementType element) {
  return element == ElementType::byte ? 1 : element == ElementType::float32 ? 4 : 8;
}

/// A collective call, which all workers must make alike.
struct Collective {
  CollectiveKind kind = CollectiveKind::barrier;
  ElementType element = ElementType::byte;
  Reduction reduction = Reduction::sum;
  WorkerIndex root = 0;
  std::uint64_t bytes = 0;  ///< Of each worker's input. 0 in an all-gather, where they differ.
  std::uint64_t block_bytes = 0;  ///< Of each worker's result in a reduce-scatter.
  static auto fields(auto& m) {
    return std::tie(m.kind, m.element, m.reduction, m.root, m.bytes, m.block_bytes);
  }
  friend bool operator==(const Collective&, const Collective&) = default;
};

/// A worker's arrival at ps 0.
struct CollectiveInput {
  Collective collective;
  std::uint64_t bytes = 0;          ///< That it contributes.
  std::span<const std::byte> data;  ///< All of them if they are few, and else none.
  static auto fields(auto& m) { return std::tie(m.collective, m.bytes, m.data); }
};

/// The whole result of a small collective: one part or, in an all-gather, one for each worker.
struct CollectiveResult {
  std::vector<std::span<const std::byte>> parts;
  bool has_missed_steps = false;  ///< Whether others have committed while some worker waited here.
  static auto fields(auto& m) { return std::tie(m.parts, m.has_missed_steps); }
};

/// Tells every ps to do its slices of a large collective.
struct SpreadCollective {
  struct Participant {
    WorkerIndex worker = 0;
    RequestId request_id = 0;
    std::uint32_t place = 0;  ///< Its index for the user.
    std::uint64_t bytes = 0;  ///< That it contributes.
    static auto fields(auto& m) { return std::tie(m.worker, m.request_id, m.place, m.bytes); }
  };

  Collective collective;
  std::vector<Participant> participants;  ///< In worker order.
  bool has_missed_steps = false;          ///< As in a `CollectiveResult`.
  static auto fields(auto& m) { return std::tie(m.collective, m.participants, m.has_missed_steps); }
};

/// Asks a worker for bytes of its input.
struct FetchSlice {
  std::uint64_t slice = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  static auto fields(auto& m) { return std::tie(m.slice, m.offset, m.bytes); }
};

/// Answers a `FetchSlice`.
struct CollectiveSlice {
  std::uint64_t slice = 0;
  std::span<const std::byte> data;
  static auto fields(auto& m) { return std::tie(m.slice, m.data); }
};

/// Bytes of a worker's result.
struct SliceResult {
  std::uint32_t part = 0;  ///< In an all-gather: the worker that they are from.
  std::uint64_t part_bytes = 0;
  std::uint64_t offset = 0;
  std::span<const std::byte> data;
  static auto fields(auto& m) { return std::tie(m.part, m.part_bytes, m.offset, m.data); }
};

/// This ps has done all its slices.
struct SlicesSent {
  std::uint32_t parts = 1;        ///< Of the result.
  std::string fault{};            ///< Set if a worker was lost whose bytes nobody else has.
  bool has_missed_steps = false;  ///< As in a `CollectiveResult`.
  static auto fields(auto& m) { return std::tie(m.parts, m.fault, m.has_missed_steps); }
};

}  // namespace shardwell::wire
