#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "store/table/keys.h"

namespace shardwell::store {

/// The keys of an index whose entries have been written or erased since the last save.
///
/// It gives up when they are over half of all, because a complete save then costs little more. So
/// it takes at most 4 bytes for each entry of the index.
class ChangeLog {
 public:
  /// False before the first `restart`, and after it has given up.
  [[nodiscard]] bool is_recording() const { return is_recording_; }
  /// In no order, and a key may be there more than once.
  [[nodiscard]] std::span<const Key> keys() const { return keys_; }

  void restart() {
    keys_.clear();
    logged_rows_.clear();
    is_recording_ = true;
  }
  void give_up() { *this = {}; }
  void give_up_if_over_half_of(std::uint64_t entries) {
    if (keys_.size() > entries / 2) give_up();
  }

  /// Whether a write to the row of this number has to be logged. Threads may ask at once.
  [[nodiscard]] bool lacks(std::uint32_t row) const {
    return is_recording_ && (row >= logged_rows_.size() || !logged_rows_[row]);
  }

  void add(Key key) {
    if (is_recording_) keys_.push_back(key);
  }
  /// Call it for each new row too, since its number may have been another's.
  void add(Key key, std::uint32_t row) {
    if (!is_recording_) return;
    if (row >= logged_rows_.size()) logged_rows_.resize(std::size_t{row} + 1);
    logged_rows_[row] = true;
    keys_.push_back(key);
  }

 private:
  bool is_recording_ = false;
  std::vector<Key> keys_;
  std::vector<bool> logged_rows_;  // By row number, so that a hot row is logged once.
};

}  // namespace shardwell::store
