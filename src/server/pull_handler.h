#pragma once

#include <cstdint>
#include <deque>
#include <variant>
#include <vector>

#include "server/variables.h"
#include "store/page_buffer.h"
#include "wire/port.h"

namespace shardwell::server {

/// Answers the pulls that workers cannot do one-sidedly. Requests wait while earlier replies are
/// still being sent, which bounds the ps's memory.
class PullHandler {
 public:
  PullHandler(const wire::JobContext& context, ServedVariables& variables)
      : context_(context), variables_(variables) {}

  using Read = std::variant<wire::ReadChunk, wire::ReadRows, wire::ReadBags, wire::ScanRows>;
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, const Read& read);

  /// Answers one request. Returns false if it could not.
  bool advance();

  [[nodiscard]] std::uint64_t bytes_out() const { return bytes_out_; }

 private:
  struct Pending {
    wire::WorkerIndex worker = 0;
    wire::RequestId request_id = 0;
    Read read;
    // Copies of what `read` has in its frame, which they outlive.
    std::vector<store::Key> keys{};
    wire::UnpackedBags bags{};
  };

  void answer(Pending& pending, const wire::ReadChunk& read);
  void answer(Pending& pending, const wire::ReadRows& read);
  void answer(Pending& pending, const wire::ReadBags& read);
  void answer(Pending& pending, const wire::ScanRows& scan);
  [[nodiscard]] std::span<float> scratch(std::size_t floats);

  wire::JobContext context_;
  ServedVariables& variables_;
  std::deque<Pending> pending_;
  store::PageBuffer scratch_;
  wire::ChunkCompressor packer_;
  std::vector<std::uint32_t> numbers_;
  std::uint64_t bytes_out_ = 0;
};

}  // namespace shardwell::server
