#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

// A stand-in for a GPU, for tests only. It is as unhelpful as CUDA's rules allow, so that code
// which relies on luck fails here:
// - Device memory is unreadable outside of kernels and copies, starts as NaN, and ends at a guard.
// - A stream runs only as far as somebody waits for it, so a missing wait gives stale values.

namespace shardwell::emulator {

/// Every entry point holds this.
[[nodiscard]] std::unique_lock<std::recursive_mutex> enter();

/// Says what the program did wrong, and aborts.
[[noreturn]] void die(std::string_view why);

/// The GPU whose context is current on this thread, or -1.
[[nodiscard]] int& current_gpu();

enum class Space : std::uint8_t { device, pinned, pageable };

[[nodiscard]] std::byte* allocate(Space space, std::size_t bytes);
/// False if this is not the start of an allocation.
bool release(void* memory);
[[nodiscard]] Space space_of(const void* address);
/// Whether the bytes lie within one allocation, or in none of ours.
[[nodiscard]] bool is_whole(const void* address, std::size_t bytes);

/// Runs code that may touch device memory.
void on_device(const std::function<void()>& work);

class Stream {
 public:
  /// Is called until it returns true.
  using Work = std::function<bool()>;

  /// The end of the work that was queued when it was taken.
  struct Mark {
    std::shared_ptr<Stream> stream;
    std::uint64_t position = 0;

    /// Runs the work up to here, as far as it can go now.
    [[nodiscard]] bool reach() const;
    /// Lets other threads in while it waits.
    void await(std::unique_lock<std::recursive_mutex>& lock) const;
  };

  /// The stream of a handle; null is the default stream.
  [[nodiscard]] static const std::shared_ptr<Stream>& of(const void* handle);
  [[nodiscard]] static void* make();
  /// Its work still runs.
  static void destroy(const void* handle);
  [[nodiscard]] static Mark mark(const void* handle);
  static void await_all(std::unique_lock<std::recursive_mutex>& lock);

  void queue(Work work) { queue_.push_back(std::move(work)); }
  void queue_on_device(std::function<void()> work);

 private:
  std::deque<Work> queue_;
  std::uint64_t done_ = 0;
  bool is_destroyed_ = false;
};

}  // namespace shardwell::emulator
