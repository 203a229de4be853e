#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "wire/archive.h"

namespace shardwell::transport {

/// A single-producer, single-consumer queue of bytes, in shared memory that starts zeroed. Each
/// side makes its own object over that memory, and only writes or only reads.
class RingBuffer {
 public:
  /// `capacity` is a power of two.
  [[nodiscard]] static constexpr std::size_t footprint(std::size_t capacity) {
    return sizeof(Header) + capacity;
  }

  explicit RingBuffer(std::span<std::byte> memory)
      : header_(reinterpret_cast<Header*>(memory.data())), data_(memory.subspan(sizeof(Header))) {}

  /// Writes as much as fits, and returns how much. After a short write the writer may sleep: either
  /// its last poll finds room, or the reader sees `writer_is_stuck` and wakes it.
  std::size_t write(std::span<const std::byte> bytes) {
    if (room() < bytes.size()) other_side_ = header_->read.load(std::memory_order_acquire);
    if (room() < bytes.size()) {
      header_->stuck.store(true);
      other_side_ = header_->read.load();
    }
    const std::size_t count = std::min(bytes.size(), room());
    if (count == 0) return 0;

    const std::size_t before_wrap = std::min(count, data_.size() - offset());
    std::copy_n(bytes.data(), before_wrap, data_.data() + offset());
    std::copy_n(bytes.data() + before_wrap, count - before_wrap, data_.data());
    position_ += count;
    header_->written.store(position_, std::memory_order_release);
    return count;
  }

  /// Appends all that has been written to `out`. False if there was nothing.
  bool read(wire::Bytes& out) {
    const std::size_t count = header_->written.load(std::memory_order_acquire) - position_;
    if (count == 0) return false;

    const std::size_t before_wrap = std::min(count, data_.size() - offset());
    out.insert(out.end(), data_.data() + offset(), data_.data() + offset() + before_wrap);
    out.insert(out.end(), data_.data(), data_.data() + (count - before_wrap));
    position_ += count;
    header_->read.store(position_, std::memory_order_release);
    return true;
  }

  /// For the reader, after a `read`: whether the writer was waiting for the room that it made.
  [[nodiscard]] bool writer_is_stuck() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return header_->stuck.load(std::memory_order_relaxed) && header_->stuck.exchange(false);
  }

 private:
  // Each side writes a cache line of its own.
  struct Header {
    alignas(64) std::atomic<std::uint64_t> written;
    alignas(64) std::atomic<std::uint64_t> read;
    std::atomic<bool> stuck;
  };

  [[nodiscard]] std::size_t offset() const { return position_ & (data_.size() - 1); }
  [[nodiscard]] std::size_t room() const { return data_.size() - (position_ - other_side_); }

  Header* header_;
  std::span<std::byte> data_;
  std::uint64_t position_ = 0;    // Bytes that this side has written, or read.
  std::uint64_t other_side_ = 0;  // The writer's cached copy of the read position.
};

}  // namespace shardwell::transport
