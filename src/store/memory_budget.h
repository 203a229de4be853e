#pragma once

#include <atomic>
#include <cstdint>

namespace shardwell::store {

/// The memory that one job's variables and queues hold on one ps, and its limit.
class MemoryBudget {
 public:
  using Total = std::atomic<std::uint64_t>;

  /// Budgets that are given the same `total`, which outlives them, share the limit.
  explicit MemoryBudget(std::uint64_t limit, Total* total = nullptr)
      : limit_(limit), total_(total) {}
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;
  ~MemoryBudget() { release(used_); }

  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  [[nodiscard]] std::uint64_t used() const { return used_; }
  [[nodiscard]] std::uint64_t used_by_others() const {
    return total_ != nullptr ? total_->load(std::memory_order_relaxed) - used_ : 0;
  }
  [[nodiscard]] bool allows(std::uint64_t bytes) const {
    return used_ + used_by_others() + bytes <= limit_;
  }

  void charge(std::uint64_t bytes) {
    used_ += bytes;
    if (total_ != nullptr) total_->fetch_add(bytes, std::memory_order_relaxed);
  }
  void release(std::uint64_t bytes) {
    used_ -= bytes;
    if (total_ != nullptr) total_->fetch_sub(bytes, std::memory_order_relaxed);
  }

 private:
  std::uint64_t limit_;
  Total* total_;
  std::uint64_t used_ = 0;
};

}  // namespace shardwell::store
