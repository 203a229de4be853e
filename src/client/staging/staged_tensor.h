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

  [[nodiscard]] DeclaredVariable& variable() const { return variable_; }
  [[nodiscard]] wire::PushKind kind() const { return kind_; }
  [[nodiscard]] wire::Address address() const { return region_->address; }
  [[nodiscard]] std::span<float> values() const;

  /// Whether the port is still reading earlier values, so that none may be written yet.
  [[nodiscard]] bool is_being_sent() const { return region_.use_count() > 1; }

  /// Names the current values to the ps ranks. It is 0 until they are announced.
  [[nodiscard]] wire::PushId id() const { return id_; }
  /// Returns the announcement for the ps of this shard, whose last preview may then be overwritten.
  [[nodiscard]] wire::Push announce(ClientState& state, DeclaredVariable::Shard& shard);

  /// Marks the buffer as being written by the caller.
  void lend() {
    is_lent_ = is_being_written_ = true;
    id_ = 0;
  }
  /// The caller has finished writing.
  void end_loan();
  [[nodiscard]] bool is_lent() const { return is_lent_; }
  [[nodiscard]] bool is_being_written() const { return is_being_written_; }

  /// Notes that a push has been queued, and returns whether there were values before it.
  [[nodiscard]] bool begin_push();
  void end_push() { ++pushes_done_; }
  [[nodiscard]] bool is_being_copied() const { return pushes_done_ < pushes_; }
  [[nodiscard]] bool has_values() const { return is_lent_ || pushes_ > 0; }
  [[nodiscard]] int pushes() const { return pushes_; }

  /// Whether this is a valid gradient that, going by the last step, will not change any more.
  [[nodiscard]] bool looks_final() const;

  /// Copies or adds `source` at `offset`. REQUIRES: each push writes in order, from offset 0.
  void write(std::size_t offset, std::span<const float> source, bool add, bool non_temporal);

  /// Sends a ps the chunk that it asks for, compressed if the job uses compression.
  void answer(ClientState& state, wire::PsIndex ps, const wire::FetchChunk& fetch);

  /// Describes a value that must not be applied, as a phrase to follow the worker's name.
  [[nodiscard]] std::optional<std::string> fault() const;

 private:
  DeclaredVariable& variable_;
  wire::PushKind kind_;
  std::shared_ptr<const wire::Region> region_;  // The port shares it while it sends from there.
  wire::PushId id_ = 0;
  bool is_lent_ = false;
  bool is_being_written_ = false;  // By the caller, so `peak_` is not known.
  int pushes_ = 0;
  int pushes_done_ = 0;
  float peak_ = 0;  // The largest magnitude after the last push, or NaN.
  // Top-k results by offset. A step that is tried again fetches again, but must select only once.
  std::map<std::uint64_t, wire::ChunkCompressor> largest_;
};

class OfferQueue;

/// Copies a buffer on the host into a step.
class StageOperation final : public Operation {
 public:
  /// `offers` is null unless the job streams its gradients.
  StageOperation(std::shared_ptr<StagedTensor> staged, const TypedBuffer& source,
                 std::shared_ptr<OfferQueue> offers)
      : Operation(Ordering::local),
        staged_(std::move(staged)),
        offers_(std::move(offers)),
        source_(source),
        add_(staged_->begin_push() && staged_->kind() != wire::PushKind::assign) {}

 private:
  bool advance(ClientState& state) override;

  std::shared_ptr<StagedTensor> staged_;
  std::shared_ptr<OfferQueue> offers_;
  TypedBuffer source_;
  std::vector<float> widened_;
  bool add_;
  std::size_t copied_ = 0;
};

/// Ends when the caller may write to a gradient buffer that it has been lent.
class AwaitSendsOperation final : public Operation {
 public:
  explicit AwaitSendsOperation(std::shared_ptr<const StagedTensor> staged)
      : Operation(Ordering::local), staged_(std::move(staged)) {}

 private:
  bool advance(ClientState& state) override;

  std::shared_ptr<const StagedTensor> staged_;
};

/// Describes what is wrong with a push whose largest magnitude is `peak`, if anything is.
[[nodiscard]] std::optional<std::string> fault_of(float peak, const DeclaredVariable& variable,
                                                  wire::PushKind kind);

/// Lends a range of `values` to the port, for a ps that cannot read them in place.
void answer_fetch(ClientState& state, wire::PsIndex ps, wire::RequestId request_id,
                  const wire::FetchChunk& fetch, std::span<const float> values,
                  std::shared_ptr<const void> owner = {});

}  // namespace shardwell::client
