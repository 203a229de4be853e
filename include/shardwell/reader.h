#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardwell/export.h"
#include "shardwell/table.h"

namespace shardwell {

/// A checkpoint, open for reading. It needs no job and no MPI, and changes no file.
///
/// It stands for one step, and stays readable after the job has pruned that checkpoint. Copies are
/// cheap, and threads may share one. All that it returns has been verified: a call that meets
/// damage throws an input error.
class SHARDWELL_API CheckpointReader {
 public:
  struct Variable {
    std::string name;
    std::vector<std::int64_t> shape;  ///< For a table, that of a row.
    bool is_table = false;
  };

  /// Opens a checkpoint, or the newest in a job's folder. Throws an input error if there is none.
  explicit CheckpointReader(const std::filesystem::path& path);
  /// The same, but gives nothing while the folder has no checkpoint.
  [[nodiscard]] static std::optional<CheckpointReader> open(const std::filesystem::path& path);

  /// The job's newest checkpoint, unless that is this one. It shares the rows that have not changed
  /// with this reader, so following a job costs only what each save has written.
  [[nodiscard]] std::optional<CheckpointReader> newer() const;

  /// The checkpoint's own folder.
  [[nodiscard]] const std::filesystem::path& path() const noexcept;
  [[nodiscard]] std::uint64_t step() const noexcept;
  /// What the program has had remembered.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept;
  [[nodiscard]] std::span<const Variable> variables() const noexcept;
  /// Null if there is none of this name.
  [[nodiscard]] const Variable* find(std::string_view name) const noexcept;

  /// Fills `values` with a tensor's elements, from `first` on.
  void read(std::string_view tensor, std::span<float> values, std::uint64_t first = 0) const;

  // These three are as in `Table`. A lookup reads single rows, and keeps the keys of each block of
  // 2 MiB that it has searched: 8 bytes for a row.
  void lookup(std::string_view table, std::span<const std::uint64_t> ids,
              std::span<float> rows) const;
  [[nodiscard]] std::uint64_t size(std::string_view table) const;
  void scan(std::string_view table, const Table::Visitor& visit) const;

  /// Verifies a table and loads its keys now, so that no lookup has to.
  void prepare(std::string_view table) const;

 private:
  struct SHARDWELL_INTERNAL State;

  explicit CheckpointReader(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace shardwell
