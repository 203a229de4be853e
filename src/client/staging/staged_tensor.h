#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/operations/operation.h"
#include "client/staging/typed_buffer.h"
#include "client/variable.h"

namespace shardwell::client {

/// A step's values for one tensor, in memory that the ps ranks can read. The memory is reused once
/// the step, its copies and its commit have all released this object.
class StagedTensor {
 public:
  StagedTensor(wire::Port& port, DeclaredVariable& variable, wire::PushKind kind);
  StagedTensor(const StagedTensor&) = delete;
  StagedTensor& operator=(const StagedTensor&) = delete;
  ~StagedTensor();

  [[nodiscard]] const DeclaredVariable& variable() const { return variable_; }
  [[nodiscard]] wire::PushKind kind() const { return kind_; }
  [[nodiscard]] wire::Push push() const { return {variable_.id, kind_, region_.address}; }
  [[nodiscard]] std::span<float> values() const;

  /// Marks the buffer as written by the caller, so its values are checked only at the commit.
  void lend() { lent_ = has_values_ = true; }
  [[nodiscard]] bool is_lent() const { return lent_; }

  /// Marks the buffer as written, and returns whether it already was.
  [[nodiscard]] bool promise_values() { return std::exchange(has_values_, true); }
  [[nodiscard]] bool has_values() const { return has_values_; }

  /// Copies or adds `source` at `offset`. REQUIRES: each push writes in order, from offset 0.
  void write(std::size_t offset, std::span<const float> source, bool add, bool non_temporal);

  /// Sends a ps the chunk that it asks for, compressed if the job uses compression.
  void answer(ClientState& state, wire::PsIndex ps, wire::RequestId request_id,
              const wire::FetchChunk& fetch);

  /// Describes a value that must not be applied, as a phrase to follow the worker's name.
  [[nodiscard]] std::optional<std::string> fault() const;

 private:
  DeclaredVariable& variable_;
  wire::PushKind kind_;
  wire::Region region_;
  bool lent_ = false;
  bool has_values_ = false;
  float peak_ = 0;  // The largest magnitude after the last push, or NaN.
  // Top-k results by offset. Clipping fetches a chunk twice, but top-k must select only once.
  std::map<std::uint64_t, wire::ChunkCompressor> largest_;
};

/// Copies a buffer on the host into a step.
class StageOperation final : public Operation {
 public:
  StageOperation(std::shared_ptr<StagedTensor> staged, const TypedBuffer& source, bool add)
      : Operation(Ordering::local), staged_(std::move(staged)), source_(source), add_(add) {}

 private:
  bool advance(ClientState& state) override;

  std::shared_ptr<StagedTensor> staged_;
  TypedBuffer source_;
  std::vector<float> widened_;
  bool add_;
  std::size_t copied_ = 0;
};

/// Describes what is wrong with a push whose largest magnitude is `peak`, if anything is.
[[nodiscard]] std::optional<std::string> fault_of(float peak, const DeclaredVariable& variable,
                                                  wire::PushKind kind);

/// Sends a range of `values` to a ps that cannot read them in place.
void answer_fetch(ClientState& state, wire::PsIndex ps, wire::RequestId request_id,
                  const wire::FetchChunk& fetch, std::span<const float> values);

}  // namespace shardwell::client
