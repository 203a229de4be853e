#pragma once

#include <cstddef>
#include <cstdint>

#include "store/table/row_merger.h"
#include "wire/port.h"

namespace shardwell::wire {

/// The memory layout of a push to a table: the values, the keys, then the metadata.
struct RowLayout {
  std::uint64_t rows = 0;
  std::uint64_t width = 0;

  [[nodiscard]] std::uint64_t keys_offset() const {
    return store::round_up(rows * width * sizeof(float), sizeof(store::Key));
  }
  [[nodiscard]] std::uint64_t notes_offset() const {
    return keys_offset() + rows * sizeof(store::Key);
  }
  [[nodiscard]] std::uint64_t bytes() const {
    return notes_offset() + rows * sizeof(store::RowMetadata);
  }

  [[nodiscard]] store::SparseRows view(const std::byte* memory) const {
    return {{reinterpret_cast<const store::Key*>(memory + keys_offset()), rows},
            {reinterpret_cast<const store::RowMetadata*>(memory + notes_offset()), rows},
            {reinterpret_cast<const float*>(memory), rows * width}};
  }
};

[[nodiscard]] inline store::Merge merge_for(PushKind kind) {
  return kind == PushKind::assign ? store::Merge::last : store::Merge::sum;
}

/// A worker announces its keys at this interval, so that a ps can cut all workers' rows into slices
/// of bounded size, however the keys are distributed.
[[nodiscard]] inline std::uint64_t rows_per_mark(const JobContext& job, std::uint64_t width) {
  const std::uint64_t bytes =
      std::clamp<std::uint64_t>(job.settings.row_budget() / 8 / job.budget_shares(), 4096,
                                store::kChunkElements * sizeof(float));
  return std::max<std::uint64_t>(1, bytes / RowLayout{1, width}.bytes());
}

/// A push of bags with up to so many rows for a ps has no marks, and is fetched in one slice. Each
/// further slice would carry the gradients of all bags again.
[[nodiscard]] inline std::uint64_t most_unmarked_rows(const JobContext& job, std::uint64_t width) {
  return job.settings.row_budget() / 2 / job.budget_shares() / RowLayout{1, width}.bytes();
}

/// The most keys, and the most bags, that one message with bags has.
[[nodiscard]] inline std::uint64_t most_packed(const JobContext& job, std::uint64_t width) {
  return std::min<std::uint64_t>(PackedBags::kMostEntries,
                                 job.settings.row_budget() / (width * sizeof(float)));
}

/// The most rows that one message of a pull or a scan carries.
[[nodiscard]] inline std::uint64_t rows_per_chunk(std::uint64_t width) {
  return std::max<std::uint64_t>(1, store::kChunkElements / (width + 2));
}

}  // namespace shardwell::wire
