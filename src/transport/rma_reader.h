#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "wire/roster.h"

namespace shardwell::transport {

/// One-sided reads of the windows of ranks on other hosts. No call blocks.
class RmaReader {
 public:
  RmaReader() = default;
  RmaReader(const RmaReader&) = delete;
  RmaReader& operator=(const RmaReader&) = delete;
  virtual ~RmaReader() = default;

  /// Starts a read. A later `poll` calls `done`.
  virtual void get(wire::Rank owner, std::uint64_t offset, std::span<std::byte> into,
                   std::function<void()> done) = 0;

  /// Completes finished reads. Returns false if there were none.
  virtual bool poll() = 0;

  /// Makes this rank's stores to its own window visible to reads that other ranks start later.
  virtual void publish() = 0;
};

}  // namespace shardwell::transport
